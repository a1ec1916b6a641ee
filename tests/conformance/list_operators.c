// Prints the operator table as the Markdown that docs/reference/operators.md ends with. With --signatures it
// prints instead a line of JSON for each operator in each of its opsets.
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ops/signature.h"

static int by_name(const void *left, const void *right) {
  const gs_op *a = *(const gs_op *const *)left, *b = *(const gs_op *const *)right;
  int order = strcmp(a->name, b->name);
  if (!order) order = !!a->domain - !!b->domain;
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

static void print_signature(const gs_op *op, int opset) {
  printf("{\"domain\": \"%s\", \"name\": \"%s\", \"opset\": %d, \"inputs\": [%d, %d], \"formals\": [",
         op->domain ? op->domain : "", op->name, opset, op->inputs.min, op->inputs.max);
  gs_formal p;
  for (const char *rest = op->signature, *comma = ""; gs_signature_next(&rest, &p); comma = ", ")
    printf("%s[\"%.*s\", \"%.*s\", %d, %d]", comma, p.name_length, p.name, p.type_length, p.type,
           p.is_required, gs_formal_exists_in(&p, opset));
  puts("]}");
}

static void print_signatures(void) {
  const gs_op *op;
  for (size_t i = 0; (op = gs_op_at(i)); i++)
    for (int opset = op->since; opset <= (op->until ? op->until : gs_op_newest_opset(op)); opset++)
      print_signature(op, opset);
}

static void print_table(void) {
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
    puts(op->sources                  ? " exact |"
         : op->flags & GS_OP_BODIES   ? " its body's |"
         : op->flags & GS_OP_COMPOSED ? " its inner nodes' |"
                                      : " approximate |");
  }
}

int main(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[1], "--signatures"))
    print_signatures();
  else
    print_table();
  return 0;
}
