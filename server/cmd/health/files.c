#include "cmd/health/files.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/path.h"
#include "cmd/client/report.h"
#include "cmd/interrupt.h"
#include "cmd/service/service.h"
#include "debug/executor.h"
#include "link/link.h"

enum { PIECE_BYTES = 1 << 20 };

typedef struct record_file {
  const char *path;
  gs_file *file;
  gs_health_view chunks;
  gs_health_origin origin;
  gs_debugger *debugger;
  gs_link *link;
} record_file;

bool gs_names_health_files(const gs_invocation *call) {
  struct stat about;
  return !stat(call->operands.items[0], &about) && S_ISREG(about.st_mode);
}

// The record would drop what the server has not taken in time.
static gs_status await_room(gs_health *health, gs_link *link, gs_error *err) {
  while (!gs_interrupts_exit_status() && gs_health_waiting(health) > GS_HEALTH_MAX_WAITING / 2) {
    if (!gs_link_is_connected(link)) return gs_fail(err, GS_UNAVAILABLE, "the server went away");
    nanosleep(&(struct timespec){.tv_nsec = GS_NS_PER_S / 500}, NULL);
  }
  return gs_interrupts_exit_status() ? gs_fail(err, GS_CANCELLED, "interrupted") : GS_OK;
}

static gs_status replay(record_file *r, int64_t *out_steps, gs_error *err) {
  gs_health *health = gs_debugger_health(r->debugger);
  for (const uint8_t *piece = r->chunks.items; r->chunks.count;) {
    gs_health_chunk chunk;
    GS_TRY(gs_health_next_chunk(&r->chunks, &chunk, err));
    GS_TRY(gs_health_replay(health, chunk, err));
    if (chunk.level == GS_HEALTH_CUT) *out_steps = GS_MIN(*out_steps, chunk.first);
    if (!chunk.level) *out_steps = GS_MAX(*out_steps, chunk.last + 1);
    if (r->chunks.items - piece < PIECE_BYTES) continue;
    gs_file_evict_pages(piece, (size_t)(r->chunks.items - piece));
    piece = r->chunks.items;
    gs_show_progress("Reading the record", piece - r->file->bytes, (int64_t)r->file->size);
    GS_TRY(await_room(health, r->link, err));
  }
  return GS_OK;
}

// What comes before damage, or before the place where the job was killed, is shown all the same.
static gs_status show(gs_invocation *call, record_file *r, gs_error *err) {
  int64_t steps = 0;
  gs_status status = replay(r, &steps, err);
  gs_debugger_acquire(r->debugger);
  gs_debugger_report_unchecked(r->debugger, "a record file has none; the job's own output does",
                               "hits and mistakes");
  if (status != GS_OK) gs_debugger_report_unchecked(r->debugger, err->message, "the rest of %s", r->path);
  gs_debugger_end(r->debugger, steps, NULL);
  gs_debugger_release(r->debugger);
  gs_link_close(r->link);
  r->link = NULL;
  gs_erase_progress();
  if (status == GS_OUT_OF_RANGE || status == GS_INVALID_ARGUMENT)
    gs_warn("%s: %s; what comes before that is shown", r->path, err->message);
  else
    GS_TRY(status);
  if (call->json)
    gs_emit("record", "s:o s:I", "file", gs_json_text(r->path), "steps", GS_JSON_INT(steps));
  else
    gs_line(GS_PLAIN, "%s has %s.", r->path, gs_amount((uint64_t)steps, "step").text);
  fflush(gs_terminal_output());
  return GS_OK;
}

// The files of a job's ranks have the same path but for ".rankN". NULL when memory runs out.
static const char *path_without_rank(gs_invocation *call, const record_file *r) {
  char mark[32];
  int length = snprintf(mark, sizeof mark, ".rank%" PRIu32, r->origin.rank);
  const char *at = r->origin.ranks ? strstr(gs_path_last_part(r->path), mark) : NULL;
  return at ? gs_arena_format(&call->arena, "%.*s%s", (int)(at - r->path), r->path, at + length) : r->path;
}

static gs_status open_all(gs_invocation *call, record_file *files, gs_service *service, gs_error *err) {
  for (size_t i = 0; i < call->operands.count; i++) {
    record_file *r = &files[i];
    gs_status status = gs_file_map(r->path = call->operands.items[i], &r->file, err);
    if (status == GS_OK) r->chunks = (gs_health_view){r->file->bytes, r->file->size};
    if (status == GS_OK) status = gs_health_read_header(&r->chunks, &r->origin, err);
    if (status != GS_OK) return gs_error_prefix(err, "cannot open %s", r->path), status;
  }
  char salt[17];  // so that opening a job twice gives two
  GS_TRY(gs_random_hex(salt, sizeof salt - 1, err));
  GS_TRY(gs_interrupts_start(err));
  gs_interrupts_handle(&gs_interrupts_noted);
  gs_link_options options = {.server = gs_flag_text(call, "server", NULL)};
  bool has_own_server = !options.server;
  if (has_own_server) {
    GS_TRY(gs_service_start(service, call, err));
    options.server = service->own_address.text, options.token = service->token.text;
  }
  for (record_file *r = files; r < files + call->operands.count; r++) {
    const char *path = path_without_rank(call, r);
    if (!path) return gs_out_of_memory(err);
    options.name = gs_flag_text(
        call, "name", gs_arena_text(&call->arena, gs_path_last_part(path), gs_path_stem_length(path)));
    options.rank = r->origin.rank, options.ranks = r->origin.ranks;
    options.job = options.ranks
                      ? gs_arena_format(&call->arena, "%s/%" PRIx64, salt, gs_hash(path, strlen(path)))
                      : NULL;
    if (call->arena.failed) return gs_out_of_memory(err);
    GS_TRY(gs_debugger_create(&(gs_debugger_options){0}, &r->debugger, err));
    GS_TRY(gs_link_open(&options, r->debugger, &r->link, err));
  }
  // Only now, since a job that has ended takes no more ranks.
  for (size_t i = 0; i < call->operands.count; i++) GS_TRY(show(call, &files[i], err));
  if (!has_own_server) return GS_OK;
  if (!gs_flag_given(call, "no-browser")) gs_service_open_browser(service);
  gs_note(GS_FAINT, "note", "the server goes on until Ctrl+C");
  gs_interrupts_await();
  return GS_OK;
}

gs_status gs_open_health_files(gs_invocation *call, gs_error *err) {
  static const char *const for_dumps[] = {"watch", "why", "on-hit", "strict"};
  for (size_t i = 0; i < GS_COUNT(for_dumps); i++)
    if (gs_flag_given(call, for_dumps[i]))
      return gs_usage(call, err, "--%s is for a dump, which is a folder; a health record has no tensors",
                      for_dumps[i]);
  record_file *files = GS_ARENA_NEW(&call->arena, record_file, call->operands.count);
  if (!files) return gs_out_of_memory(err);
  gs_service service = {.has_own_rules = true, .has_own_targets = true};
  gs_status status = open_all(call, files, &service, err);
  if (status == GS_CANCELLED) call->exit_status = gs_interrupts_exit_status();
  for (record_file *r = files; r < files + call->operands.count; r++) {
    gs_link_close(r->link);
    gs_debugger_destroy(r->debugger);
    gs_file_release(r->file);
  }
  gs_service_stop(&service);
  return status;
}
