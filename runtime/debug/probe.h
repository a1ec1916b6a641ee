// A target's watches, breakpoints and pins, and what each remembers. Every kind of target keeps them here,
// and its link adds and removes the server's. They belong to whichever thread holds the target.
#ifndef GS_DEBUG_PROBE_H
#define GS_DEBUG_PROBE_H

#include "base/map.h"
#include "base/vector.h"
#include "debug/breakpoint.h"

// Ids from here up are for what the target gives itself, so that they never clash with a server's.
#define GS_FIRST_LOCAL_ID (UINT64_C(1) << 62)
#define GS_GOAL_ID UINT64_MAX  // of the watch that a search runs to

typedef enum gs_probe_kind { GS_WATCH, GS_BREAKPOINT, GS_PIN, GS_PROBE_KINDS } gs_probe_kind;

// What one probe remembers of one tensor.
typedef struct gs_track {
  uint64_t settled_version;         // of a source: it need not be checked again
  bool holding;                     // the condition held at the last check
  int64_t since_step;               // and at each check from this step on; of a pin, the first step to sample
  uint64_t group, own_group;        // of its last hit, and of its hits that were not inherited
  struct gs_spike_history *spikes;  // if the watch asks for them
} gs_track;

// The group of the hit that a value was computed from, and the run in which that was.
typedef struct gs_taint {
  uint64_t run_serial, group;
} gs_taint;

typedef GS_VECTOR(gs_taint) gs_taints;  // by value

typedef struct gs_probe {
  gs_probe_kind kind;
  uint64_t id;
  uint64_t serial;  // the store's `changes` when it came
  gs_watch *watch;
  gs_breakpoint *breakpoint;
  const char *pin_root, *pin_tensor;
  const char *name;             // for an `unchecked`; NULL unless it came as a message
  bool is_advisory;             // its hits may stop the target, but never end it
  bool has_explained;           // a hit of this watch has had a cause
  uint64_t passes;              // of a breakpoint
  gs_map tracks;                // by a key of the target's choice
  GS_VECTOR(gs_taints) taints;  // by root, from the first hit on
  gs_arena arena;
  struct gs_binding *binding;  // in a gs_debugger; NULL in other targets
} gs_probe;

// Zero it to start.
typedef struct gs_probes {
  GS_VECTOR(gs_probe *) in_order;
  gs_map by_id[GS_PROBE_KINDS];
  uint64_t changes, watches_had;  // these only rise

  // Told after a probe has come, and after it has gone. A target that sets neither goes by `changes`. If the
  // first gives false, for want of memory, the probe is removed again.
  bool (*added)(void *context, gs_probe *probe);
  void (*removed)(void *context, gs_probe *probe);
  void *context;
} gs_probes;

// Takes what `model` points to, even if it fails, and replaces whatever had that kind and id.
gs_status gs_probes_set(gs_probes *probes, gs_probe model, gs_error *err);

static inline gs_probe *gs_probes_find(const gs_probes *probes, gs_probe_kind kind, uint64_t id) {
  return gs_map_get_id(&probes->by_id[kind], id);
}

// An unknown id is ignored.
void gs_probes_remove(gs_probes *probes, gs_probe_kind kind, uint64_t id);
void gs_probes_remove_servers(gs_probes *probes);  // all that have a server's id

// It may be used again afterwards.
void gs_probes_free(gs_probes *probes);

// Zeroed at first. `bytes` is the size of a gs_track, or of a struct that begins with one. NULL if memory
// runs out.
void *gs_probe_track(gs_probe *probe, uint64_t key, size_t bytes);

// Forgets its tracks and taints.
void gs_probe_forget(gs_probe *probe);

// Notes a check. True if the watch has now held for as many steps as it asks.
bool gs_track_note(gs_track *track, const gs_watch *watch, bool holds, int64_t step);

#endif
