// The first step and tensor at which two runs' records differ. Series are paired by name, and a sampled one
// is compared in the steps that both runs sampled.
#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "cmd/health/tiles.h"
#include "report/show.h"
#include "rpc/payload.h"

// Within a step, from cause to effect. Step times always differ.
static const gs_health_kind kinds_in_order[] = {
    GS_HEALTH_LEARNING_RATE, GS_HEALTH_LOSS_SCALE,      GS_HEALTH_OUTPUT_RMS,
    GS_HEALTH_DEAD_SHARE,    GS_HEALTH_SATURATED_SHARE, GS_HEALTH_LOSS,
    GS_HEALTH_GRADIENT_NORM, GS_HEALTH_UPDATE_RATIO,    GS_HEALTH_WEIGHT_NORM};

typedef struct comparison {
  const gs_run_health *runs[2];
  double tolerance;
  uint64_t compared;
  int64_t last_step;  // that both have
  struct {
    int64_t step;  // INT64_MAX while there is none
    gs_health_kind kind;
    const char *name;
    gs_extremes cells[2];
  } parting;
} comparison;

static bool is_close(double a, double b, double tolerance) {
  return fabs(a - b) <= tolerance * fmax(fabs(a), fabs(b));
}

static void report_unchecked(const comparison *c, const char *what, const char *reason) {
  if (!what || !reason) return;
  gs_show_unchecked((gs_format){.json = c->runs[0]->call->json},
                    &GS_PB(unchecked, .what = (char *)what, .reason = (char *)reason));
}

// A series of either tile, and its place in each; SIZE_MAX where it has none.
typedef struct pair {
  size_t at[2];
} pair;
typedef GS_VECTOR(pair) pairs;

static bool pair_series(gs_pb_health_tile *const tiles[2], pairs *out_pairs) {
  gs_map unpaired = {0};  // the place in the second, plus 1
  bool fits = true;
  for (size_t i = 0; i < tiles[1]->n_names; i++)
    fits &= gs_map_put(&unpaired, tiles[1]->names[i], (void *)(i + 1));
  for (size_t i = 0; i < tiles[0]->n_names; i++) {
    size_t partner = (size_t)gs_map_remove(&unpaired, tiles[0]->names[i]) - 1;
    fits &= gs_vector_push(out_pairs, (pair){{i, partner}});
  }
  for (size_t i = 0; i < tiles[1]->n_names; i++)
    if (gs_map_get(&unpaired, tiles[1]->names[i])) fits &= gs_vector_push(out_pairs, (pair){{SIZE_MAX, i}});
  gs_map_free(&unpaired);
  return fits;
}

// A gradient that only one run has is a difference, if the step is over and they have others in common. Of
// several gradients, the last parameter's counts, as the backward pass gets there first.
static void compare_column(comparison *c, gs_health_kind kind, gs_pb_health_tile *const tiles[2], pairs all,
                           size_t column) {
  int64_t step = tiles[0]->first_step + (int64_t)column;
  bool is_gradient = kind == GS_HEALTH_GRADIENT_NORM;
  bool counts_absence = is_gradient && step < GS_MIN(c->runs[0]->extents[kind]->last_step,
                                                     c->runs[1]->extents[kind]->last_step);
  uint64_t before = c->compared;
  const pair *found = NULL;
  gs_extremes cells[2], found_cells[2];
  GS_EACH (p, all) {
    for (size_t i = 0; i < 2; i++)
      cells[i] = p->at[i] == SIZE_MAX ? (gs_extremes){0} : gs_tile_cell(tiles[i], p->at[i], column);
    bool in_both = cells[0].saw && cells[1].saw;
    bool agree = cells[0].saw == cells[1].saw && is_close(cells[0].low, cells[1].low, c->tolerance) &&
                 is_close(cells[0].high, cells[1].high, c->tolerance);
    c->compared += in_both;
    if (!agree && (in_both || counts_absence) && (!found || is_gradient))
      found = p, memcpy(found_cells, cells, sizeof cells);
  }
  if (!found || c->compared == before) return;
  size_t side = found->at[0] == SIZE_MAX;
  c->parting.step = step;
  c->parting.kind = kind;
  c->parting.name = gs_arena_string(&c->runs[0]->call->arena, tiles[side]->names[found->at[side]]);
  memcpy(c->parting.cells, found_cells, sizeof found_cells);
}

static gs_status compare_steps(comparison *c, gs_health_kind kind, int64_t first, int64_t last, pairs *all,
                               gs_error *err) {
  gs_pb_health_tile *tiles[2] = {0};
  gs_status status = GS_OK;
  for (size_t i = 0; status == GS_OK && i < 2; i++)
    status = gs_read_health(c->runs[i], kind, first, last, (uint32_t)(last - first + 1), &tiles[i], err);
  if (status == GS_OK && (tiles[0]->columns != last - first + 1 || tiles[1]->columns != tiles[0]->columns ||
                          tiles[0]->stride > 1 || tiles[1]->stride > 1))
    status = gs_fail(err, GS_ABORTED, "the server dropped some of those steps meanwhile; ask again");
  all->count = 0;
  if (status == GS_OK && !pair_series(tiles, all)) status = gs_out_of_memory(err);
  for (size_t column = 0; status == GS_OK && first + (int64_t)column <= GS_MIN(last, c->parting.step - 1);
       column++)
    compare_column(c, kind, tiles, *all, column);
  gs_message_free(tiles[0]);
  gs_message_free(tiles[1]);
  return status;
}

static gs_status compare_kind(comparison *c, gs_health_kind kind, gs_error *err) {
  const gs_pb_health_extent *a = c->runs[0]->extents[kind], *b = c->runs[1]->extents[kind];
  gs_arena *arena = &c->runs[0]->call->arena;
  const char *title = gs_health_kind_names[kind];
  if (!a != !b) report_unchecked(c, title, gs_arena_format(arena, "only %s has it", c->runs[!a]->name));
  if (!a || !b) return GS_OK;
  int64_t begin = GS_MAX(a->first_step, b->first_step), last = GS_MIN(a->last_step, b->last_step);
  int64_t first = GS_MAX(begin, GS_MAX(a->exact_from, b->exact_from));
  if (first > begin && begin < c->parting.step)
    report_unchecked(c, gs_arena_format(arena, "%s before step %" PRId64, title, first),
                     "the server has kept only its extremes there");
  c->last_step = GS_MAX(c->last_step, last);
  pairs all = {0};
  gs_status status = GS_OK;
  for (uint32_t steps = gs_steps_in_a_tile((size_t)a->series + b->series);
       status == GS_OK && first <= last && first < c->parting.step; first += steps)
    status = compare_steps(c, kind, first, GS_MIN(first + steps - 1, last), &all, err);
  size_t lone = 0;
  GS_EACH (p, all) lone += p->at[0] == SIZE_MAX || p->at[1] == SIZE_MAX;
  if (lone && status == GS_OK)
    report_unchecked(c, gs_arena_format(arena, "%s of %s", title, gs_amount(lone, "name").text),
                     "only one of the runs has a series of that name");
  gs_vector_free(&all);
  return status;
}

static void report_parting(const comparison *c) {
  const gs_extremes *cells = c->parting.cells;
  const char *name = c->parting.name ? c->parting.name : "", *kind = gs_health_kind_names[c->parting.kind];
  if (c->runs[0]->call->json) {
    gs_emit("parting", "s:s s:I s:s s:s s:o* s:o*", "against", c->runs[1]->name, "step",
            GS_JSON_INT(c->parting.step), "kind", kind, "tensor", name, "value",
            cells[0].saw ? gs_json_number(gs_cell_value(cells[0])) : NULL, "other_value",
            cells[1].saw ? gs_json_number(gs_cell_value(cells[1])) : NULL);
    return;
  }
  gs_put(GS_BOLD, "The runs part at step %" PRId64 ", in the %s", c->parting.step, kind);
  if (*name && strcmp(name, kind) != 0) gs_put(GS_BOLD, " of "), gs_put(GS_NAME, "%s", name);
  gs_newline();
  gs_table table = {0};
  for (size_t i = 0; i < 2; i++) {
    gs_cell(&table, GS_NAME, "  %s", c->runs[i]->name);
    gs_cell(&table, GS_PLAIN, cells[i].saw ? "%.9g" : "none", gs_cell_value(cells[i]));
    gs_end_row(&table);
  }
  gs_table_print(&table);
}

gs_status gs_compare_health(const gs_run_health *run, const gs_run_health *other, double tolerance,
                            gs_error *err) {
  comparison c = {{run, other}, tolerance, .parting.step = INT64_MAX};
  for (size_t i = 0; i < GS_COUNT(kinds_in_order); i++) GS_TRY(compare_kind(&c, kinds_in_order[i], err));
  if (!c.compared)
    return gs_fail(err, GS_FAILED_PRECONDITION, "%s and %s have no series and step in common", run->name,
                   other->name);
  if (c.parting.step < INT64_MAX) {
    report_parting(&c);
    run->call->exit_status = GS_EXIT_HIT;
  } else if (run->call->json) {
    gs_emit("agreement", "s:s s:I s:I", "against", other->name, "last_step", GS_JSON_INT(c.last_step),
            "values", GS_JSON_INT(c.compared));
  } else {
    gs_line(GS_GOOD, "The runs agree up to step %" PRId64 ", in all %s that both have.", c.last_step,
            gs_amount(c.compared, "value").text);
  }
  return GS_OK;
}
