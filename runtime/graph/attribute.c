#include "graph/attribute.h"

#include <string.h>

#include "base/text.h"
#include "tensor/convert.h"

const gs_attribute *gs_attribute_find(const gs_node *node, const char *name, gs_attribute_type type) {
  GS_EACH (attribute, node->attributes) {
    if (attribute->type == type && !strcmp(attribute->name, name)) return attribute;
  }
  return NULL;
}

int64_t gs_attribute_int(const gs_node *node, const char *name, int64_t otherwise) {
  const gs_attribute *attribute = gs_attribute_find(node, name, GS_ATTRIBUTE_INTS);
  return attribute && attribute->count ? attribute->ints[0] : otherwise;
}

float gs_attribute_float(const gs_node *node, const char *name, float otherwise) {
  const gs_attribute *attribute = gs_attribute_find(node, name, GS_ATTRIBUTE_FLOATS);
  return attribute && attribute->count ? attribute->floats[0] : otherwise;
}

const char *gs_attribute_string(const gs_node *node, const char *name, const char *otherwise) {
  const gs_attribute *attribute = gs_attribute_find(node, name, GS_ATTRIBUTE_STRINGS);
  return attribute && attribute->count ? attribute->strings[0] : otherwise;
}

enum { MOST_SHOWN = 16 };

static void append_elements(gs_attribute_text *out, gs_dtype dtype, const void *data, size_t count,
                            bool is_list) {
  gs_append(out->text, sizeof out->text, "%s", is_list ? "[" : "");
  for (size_t i = 0; i < GS_MIN(count, MOST_SHOWN); i++)
    gs_append(out->text, sizeof out->text, "%s%s", i ? ", " : "",
              dtype == GS_STRING ? ((const char *const *)data)[i] : gs_element_format(dtype, data, i).text);
  gs_append(out->text, sizeof out->text, "%s%s", count > MOST_SHOWN ? ", ..." : "", is_list ? "]" : "");
}

gs_attribute_text gs_attribute_format(const gs_attribute *a) {
  gs_attribute_text out = {""};
  switch (a->type) {
  case GS_ATTRIBUTE_INTS: append_elements(&out, GS_INT64, a->ints, a->count, a->is_list); break;
  case GS_ATTRIBUTE_FLOATS: append_elements(&out, GS_FLOAT32, a->floats, a->count, a->is_list); break;
  case GS_ATTRIBUTE_STRINGS: append_elements(&out, GS_STRING, a->strings, a->count, a->is_list); break;
  case GS_ATTRIBUTE_BLOCK: gs_append(out.text, sizeof out.text, "a body"); break;
  case GS_ATTRIBUTE_TYPE: gs_append(out.text, sizeof out.text, "%s", gs_type_format(a->declared).text); break;
  case GS_ATTRIBUTE_TENSOR:
    gs_append(out.text, sizeof out.text, "%s%s ", gs_dtype_name(a->tensor->dtype),
              gs_shape_format(&a->tensor->shape).text);
    append_elements(&out, a->tensor->dtype, a->tensor->data, a->tensor->count, a->tensor->shape.rank > 0);
    break;
  }
  return out;
}
