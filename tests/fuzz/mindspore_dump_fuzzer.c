// A MindSpore dump with one part replaced, from opening it through to its causes. The first byte chooses the
// part: a file's content, or the names of some more files.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "fuzz/fuzz.h"
#include "mindspore/scan.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"

#define RANK "dump/rank_0/"
#define RUN RANK "Net/0/1/"

// As mindspore_dump_seeds.py has them.
static const char *const parts[] = {RANK "graphs/ms_output_trace_code_graph_0.pb",
                                    RANK "execution_order/ms_execution_order_graph_0.csv",
                                    RANK "execution_order/ms_global_execution_order_graph_0.csv",
                                    RANK ".dump_metadata/data_dump.json",
                                    RANK "Net/0/0/statistic.csv",
                                    RUN "mapping.csv",
                                    RUN "12345.npy",
                                    NULL};

enum { MAX_NAMES = 8 };

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  if (size < 2 || max_size < 2 || data[0] % GS_COUNT(parts)) return LLVMFuzzerMutate(data, size, max_size);
  return 1 + fuzz_mutate_message(GS_MS_TYPE(graph_file), data + 1, size - 1, max_size - 1, seed);
}

static void take_hit(void *context, const gs_hit *hit) {
  (void)context;
  gs_arena arena = {0};
  gs_hit_message room;
  gs_hit_encode(hit, &room)->cause = gs_cause_encode(hit->cause, &arena);
  gs_payload_free(gs_payload_pack(&room.message));
  gs_arena_free(&arena);
}

static bool always(void *context, const gs_ms_run *next, size_t done, size_t total) {
  (void)context, (void)next, (void)done, (void)total;
  return true;
}

static void ask(gs_ms_rank *rank, gs_pb_query query) {
  gs_responses responses = {0};
  gs_pb_query *whole = gs_message_clone(&query, NULL);
  if (whole) gs_ms_answer(&rank->source, whole, &responses, &(gs_error){0});
  gs_message_free(whole);
  gs_responses_free(&responses);
}

static void explore(gs_ms_rank *rank) {
  static const char *const watches[] = {"fault", "overflow or zeros > 0 for 2 steps", "change > 0"};
  gs_error err;
  gs_probes probes = {0};
  for (size_t i = 0; i < GS_COUNT(watches); i++) gs_ms_add_watch(rank, &probes, watches[i], &err);
  gs_ms_scan_rank(rank, &probes, &(gs_ms_scan){{.hit = take_hit}, always, .explains_all = true}, &err);
  gs_probes_free(&probes);
  GS_EACH (root, rank->roots) {
    const gs_graph *graph = (*root)->graph;
    ask(rank, GS_PB(query, .request_case = GS_QUERY(SURVEY),
                    .survey = &GS_PB(root_request, .root = (char *)graph->name)));
    if (!graph->values.count) continue;
    gs_pb_tensor_ref last =
        GS_PB(tensor_ref, .name = (char *)graph->values.items[graph->values.count - 1].name);
    ask(rank, GS_PB(query, .request_case = GS_QUERY(WHY), .why = &GS_PB(why_request, .tensor = &last)));
    ask(rank, GS_PB(query, .request_case = GS_QUERY(TENSOR),
                    .tensor = &GS_PB(read_tensor_request, .tensor = &last, .info_only = true)));
  }
}

// One for each line, all the same array.
static size_t link_names(const uint8_t *data, size_t size, char paths[MAX_NAMES][300]) {
  char *text = strndup((const char *)data, size), *rest = text;
  size_t count = 0;
  for (const char *name; count < MAX_NAMES && (name = strsep(&rest, "\n"));) {
    *paths[count] = '\0';
    gs_append(paths[count], sizeof *paths, RUN "%s", name);
    count += !strchr(name, '/') && !link(RUN "12345.npy", paths[count]);
  }
  free(text);
  return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!size) return 0;
  const char *part = parts[data[0] % GS_COUNT(parts)];
  char added[MAX_NAMES][300];
  size_t added_count = part ? 0 : link_names(data + 1, size - 1, added);
  if (part && (rename(part, "original") || rename(fuzz_write("input", data + 1, size - 1), part))) abort();
  gs_ms_dump dump = {0};
  if (gs_ms_dump_open("dump", &dump, &(gs_error){0}) == GS_OK) explore(dump.items[0]);
  gs_ms_dump_free(&dump);
  if (part && (rename(part, "input") || rename("original", part))) abort();
  while (added_count) unlink(added[--added_count]);
  return 0;
}
