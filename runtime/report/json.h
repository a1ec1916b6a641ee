// JSON Lines for scripts. Each function that gives a value gives a new reference, or NULL when memory runs
// out.
#ifndef GS_REPORT_JSON_H
#define GS_REPORT_JSON_H

#include <jansson.h>

#include "rpc/messages.h"

// An object that starts with "event". `fields` is a json_pack format without its braces. Two fields have a
// meaning of their own: the members of the object in "*" take its place, and one that is null is left out.
json_t *gs_json_event(const char *event, const char *fields, ...);

// From now on events have the field `target`. The name is borrowed. Call it before other threads print.
void gs_json_name_target(const char *name);

// Prints a line, and takes the reference.
void gs_json_print(json_t *object);
#define gs_emit(...) gs_json_print(gs_json_event(__VA_ARGS__))

#define GS_JSON_INT(number) ((json_int_t)(number))

json_t *gs_json_number(double number);   // a string if it is not finite
json_t *gs_json_text(const char *text);  // for text that may not be UTF-8, such as a path
json_t *gs_json_integers(const int64_t *items, size_t count);
json_t *gs_json_strings(char *const *items, size_t count);

// Each gives null for NULL.
json_t *gs_json_summary(const gs_pb_summary *summary);
json_t *gs_json_position(const gs_pb_position *position);

json_t *gs_json_source_line(const gs_pb_source_line *line);

#endif
