// A host for test_planted.py: makes the eager calls that its input lists, and prints each hit of `fault`.
//
//   input NAME ROWS COLUMNS NUMBER...
//   call NAME OP OPSET ATTRIBUTE|- INTEGER COUNT OPERAND...
#include <graphstep.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 16 };

static struct {
  char name[32];
  gs_array *array;
} values[MOST];
static size_t value_count;

static const char *word(char room[32]) { return scanf("%31s", room) == 1 ? room : ""; }
static double number(void) { return strtod(word((char[32]){0}), NULL); }

static const gs_array *named(const char *name) {
  size_t i = 0;
  while (strcmp(values[i].name, name) != 0) i++;
  return values[i].array;
}

static gs_array *read_input(const char *name) {
  int64_t shape[2];
  float numbers[MOST];
  for (size_t i = 0; i < 2; i++) shape[i] = (int64_t)number();
  for (int64_t i = 0; i < shape[0] * shape[1]; i++) numbers[i] = (float)number();
  return gs_array_create(name, NULL, (gs_view){"float32", 2, shape, numbers});
}

static gs_array *call(gs_session *session, const char *name) {
  char op[32], attribute[32];
  gs_operation operation = {word(op), name, .output_names = &name};
  operation.opset = (int)number();
  operation.attribute_count = strcmp(word(attribute), "-") != 0;
  int64_t integer = (int64_t)number();
  operation.attributes = &(gs_setting){attribute, &integer, .count = !strcmp(attribute, "axes")};
  const gs_array *operands[MOST];
  size_t count = (size_t)number();
  for (size_t i = 0; i < count; i++) operands[i] = named(word((char[32]){0}));
  gs_array *result;
  gs_session_call(session, &operation, operands, count, &result);
  return result;
}

static void print_hit(void *context, const gs_hit_report *hit) {
  (void)context;
  printf("%s\t%s\t%s\n", hit->tensor, hit->reason, hit->remedy);
}

int main(void) {
  gs_session *session;
  if (gs_session_open(&(gs_session_options){.on_hit = "continue", .hit = print_hit}, &session)) return 1;
  int failed = (int)gs_session_watch(session, "fault");
  for (char command[32]; !failed && *word(command); value_count++) {
    const char *name = word(values[value_count].name);
    values[value_count].array = strcmp(command, "call") != 0 ? read_input(name) : call(session, name);
    failed = !values[value_count].array;
  }
  if (failed) fprintf(stderr, "%s\n", gs_last_error());
  gs_session_close(session);
  while (value_count) gs_array_free(values[--value_count].array);
  return failed;
}
