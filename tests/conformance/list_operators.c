// Prints the operator table as the Markdown that docs/operators.md ends with.
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ops/op.h"

static int by_name(const void *left, const void *right) {
  const gs_op *a = *(const gs_op *const *)left, *b = *(const gs_op *const *)right;
  int order = strcmp(a->name, b->name);
  return order ? order : a->since - b->since;
}

static void print_dtypes(gs_dtypes dtypes) {
  static const struct {
    const char *name;
    gs_dtypes dtypes;
  } groups[] = {{"any", GS_ELEMENTS},
                {"numbers", GS_NUMBERS},
                {"floats", GS_FLOATS},
                {"integers", GS_INTEGERS},
                {"signed", GS_SIGNED},
                {"unsigned", GS_UNSIGNED},
                {"tiny floats", GS_TINY_FLOATS},
                {"tiny integers", GS_TINY_INTEGERS}};
  char text[256] = "";
  for (size_t i = 0; i < GS_COUNT(groups); i++) {
    if ((dtypes & groups[i].dtypes) != groups[i].dtypes) continue;
    gs_append_item(text, sizeof text, groups[i].name);
    dtypes &= ~groups[i].dtypes;
  }
  for (gs_dtype dtype = 0; dtype < GS_DTYPE_LIMIT; dtype++)
    if (gs_dtype_in(dtype, dtypes))
      gs_append_item(text, sizeof text, dtype == GS_ABSENT ? "optional" : gs_dtype_name(dtype));
  printf(" %s |", *text ? text : "none");
}

int main(void) {
  static const gs_op *rows[1024];
  size_t count = 0;
  while (count < GS_COUNT(rows) && (rows[count] = gs_op_at(count))) count++;
  qsort(rows, count, sizeof *rows, by_name);
  puts("| Operator | Opsets | First input | Sources |\n|---|---|---|---|");
  for (size_t i = 0; i < count; i++) {
    const gs_op *op = rows[i];
    printf("| %s%s%s | %d ", op->domain ? op->domain : "", op->domain ? "." : "", op->name, op->since);
    if (op->until)
      printf("to %d |", op->until);
    else
      printf("on |");
    print_dtypes(op->dtypes);
    puts(op->sources ? " exact |" : op->flags & GS_OP_BODIES ? " its body's |" : " approximate |");
  }
  return 0;
}
