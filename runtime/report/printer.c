#include "report/printer.h"

#include "rpc/cause_message.h"
#include "rpc/event_message.h"
#include "rpc/payload.h"

// People are shown one hit for each cause, and those that stop the target.
static void print_hit(void *context, const gs_hit *hit) {
  gs_printer *p = context;
  p->hits += !hit->advisory;
  p->last_id++;
  if (!p->format.json && !hit->stops && hit->group <= p->last_group) {
    p->unshown_hits++;
    return;
  }
  p->last_group = GS_MAX(p->last_group, hit->group);
  gs_hit_message room;
  gs_pb_hit *message = gs_hit_encode(hit, &room);
  message->id = p->last_id;
  gs_arena arena = {0};
  gs_pb_cause *cause = gs_cause_encode(hit->cause, &arena);
  message->cause = cause ? gs_message_clone(cause, &arena) : NULL;  // which leaves no string NULL
  gs_show_hit(p->format, message);
  gs_arena_free(&arena);
  fflush(gs_terminal_output());
}

static void print_failure(void *context, const gs_cause *cause) {
  gs_arena arena = {0};
  gs_pb_cause *message = gs_cause_encode(cause, &arena);
  if (message && (message = gs_message_clone(message, &arena)))
    gs_show_cause(((gs_printer *)context)->format, message);
  gs_arena_free(&arena);
  fflush(gs_terminal_output());
}

// Whoever steps sees the result there.
static void print_stop(void *context, const gs_stop *stop) {
  gs_printer *p = context;
  gs_stop_message room;
  if (stop->reason == GS_STOP_HIT && !p->format.json)
    gs_line(GS_BOLD, "Stopped; 'graphstep continue' goes on");
  else if (stop->reason != GS_STOP_STEP && stop->reason != GS_STOP_TRAVEL && stop->reason != GS_STOP_EDIT)
    gs_show_stop(p->format, gs_stop_encode(stop, &room));
  fflush(gs_terminal_output());
}

static void print_edit(void *context, const gs_edit_event *edit) {
  gs_position_message room;
  if (((gs_printer *)context)->format.json)
    gs_emit("edit", "s:o s:o s:o", "*", gs_json_position(gs_position_encode(&edit->position, &room)),
            "tensor", gs_json_text(edit->value->name), "user", gs_json_text(edit->user));
  fflush(gs_terminal_output());
}

static void print_mistake(void *context, const gs_mistake *mistake) {
  gs_format format = ((gs_printer *)context)->format;
  gs_mistake_message room;
  if (format.json || !mistake->is_hit) gs_show_mistake(format, gs_mistake_encode(mistake, &room));
  fflush(gs_terminal_output());
}

static void print_unchecked(void *context, const gs_unchecked *unchecked) {
  gs_unchecked_message room;
  gs_show_unchecked(((gs_printer *)context)->format, gs_unchecked_encode(unchecked, &room));
  fflush(gs_terminal_output());
}

static void print_progress(void *context, const char *what, int64_t done, int64_t total) {
  if (!((gs_printer *)context)->has_server) gs_show_progress(what, done, total);
}

static void keep_end(void *context, const gs_end *end) {
  ((gs_printer *)context)->end = (gs_end){end->steps, "", end->killed, end->coverage};
}

void gs_printer_init(gs_printer *p, gs_format format) {
  *p = (gs_printer){.listener = {.hit = print_hit,
                                 .mistake = print_mistake,
                                 .failed = print_failure,
                                 .unchecked = print_unchecked,
                                 .stopped = print_stop,
                                 .edited = print_edit,
                                 .progressed = print_progress,
                                 .ended = keep_end,
                                 .context = p},
                    .format = format,
                    .end.error = ""};
}

void gs_printer_sum_up(const gs_printer *p) {
  if (p->unshown_hits)
    gs_line(GS_FAINT, "and %s with the same causes", gs_amount(p->unshown_hits, "more hit").text);
}
