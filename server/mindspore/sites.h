// The places in MindSpore's graphs at which a watch, breakpoint or pin is asked. Any thread may call these.
#ifndef GS_MINDSPORE_SITES_H
#define GS_MINDSPORE_SITES_H

#include "debug/probe.h"
#include "mindspore/root.h"

typedef struct gs_ms_site {
  gs_probe *probe;
  gs_id node, value;
  enum { GS_MS_USE, GS_MS_OUTPUT, GS_MS_UPDATE } stage;  // in the order in which a node's are checked
  bool overflowed;  // the hardware has said so, and the elements need not show it
} gs_ms_site;

typedef GS_VECTOR(gs_ms_site) gs_ms_sites;

// Adds the probe's sites in a root: for each value at most one of each stage. Constants have none, and a
// breakpoint's are its nodes' outputs. False when memory runs out.
bool gs_ms_add_sites(gs_probe *probe, const gs_ms_root *root, gs_ms_sites *sites);

// Whether it is at the use of a parameter that its root updates, which matters only before the first update.
static inline bool gs_ms_site_is_initial(const gs_ms_site *site, const gs_ms_root *root) {
  return site->stage == GS_MS_USE && root->graph->values.items[site->value].update != GS_NONE;
}

// Into the order of execution.
void gs_ms_sites_sort(gs_ms_sites *sites);

#endif
