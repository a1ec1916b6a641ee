// Pinned tensors. A pin belongs to one target, and its history lasts as long as that is remembered. Pinning
// a job's tensor gives each rank a pin, those that attach later too.
#ifndef GS_HUB_PINS_H
#define GS_HUB_PINS_H

#include "hub/persistence.h"

gs_pb_pin **gs_pins_describe(gs_hub *hub, const gs_target *only, size_t *out_count);  // NULL: all

void gs_pins_take_sample(gs_target *target, const gs_pb_sample *sample);
void gs_pins_adopt(gs_target *target, const gs_pb_hello *hello);  // those that it holds, and its job's
void gs_pins_add_to_welcome(gs_target *target, gs_pb_welcome *welcome);
void gs_pins_rewind(gs_target *target, int64_t step, size_t kept_roots);  // as in TargetEvent
void gs_pins_forget(gs_target *target);

void gs_pins_collect(gs_hub *hub);
gs_status gs_pins_restore(gs_target *target, const gs_pb_stored_pin *stored, gs_error *err);
gs_status gs_pins_restore_page(gs_target *target, uint64_t pin, const gs_pb_history *page, gs_error *err);

gs_handler gs_add_pin, gs_remove_pin, gs_list_pins, gs_get_history;

#endif
