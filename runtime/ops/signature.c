#include "ops/signature.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

// ---- Reading

bool gs_signature_next(const char **signature, gs_formal *out) {
  char *at = (char *)*signature + (**signature == ' ');
  if (!*at) return false;
  *out = (gs_formal){.name = at, .name_length = (int)strcspn(at, "@<!-:"), .since = 1, .until = INT_MAX};
  at += out->name_length;
  if (*at == '@') out->since = (int)strtol(at + 1, &at, 10);
  if (*at == '<') out->until = (int)strtol(at + 1, &at, 10) - 1;
  out->is_required = *at == '!';
  out->is_unsupported = *at == '-';
  out->type = strchr(at, ':') + 1;
  out->type_length = (int)strcspn(out->type, " ");
  *signature = out->type + out->type_length;
  char last = (*signature)[-1];
  if (last >= '0' && last <= '9' && !memchr(out->type, '|', (size_t)out->type_length)) {
    out->role = *out->type == 'i' ? GS_AS_INPUT : GS_AS_OUTPUT;
    out->index = strtoul(out->type + strcspn(out->type, "0123456789"), NULL, 10);
  }
  return true;
}

#define EACH_FORMAL(p, op) for (const char *rest = (op)->signature; gs_signature_next(&rest, &(p));)

static bool spells(const char *text, int length, const char *word) {
  return !strncmp(text, word, (size_t)length) && !word[length];
}

static bool is_named(const gs_formal *p, const char *name) { return spells(p->name, p->name_length, name); }
static bool has_choices(const gs_formal *p) { return memchr(p->type, '|', (size_t)p->type_length); }

static bool find_attribute(const gs_op *op, int opset, const char *name, gs_formal *out) {
  EACH_FORMAL(*out, op) {
    if (out->role == GS_AS_ATTRIBUTE && is_named(out, name) && gs_formal_exists_in(out, opset)) return true;
  }
  return false;
}

static int place_among_choices(const gs_formal *p, const char *value) {
  int place = 0;
  for (const char *choice = p->type; choice < p->type + p->type_length; place++) {
    int length = (int)strcspn(choice, "| ");
    if (spells(choice, length, value)) return place;
    choice += length + 1;
  }
  return -1;
}

int gs_signature_choice(const gs_op *op, int opset, const char *attribute, const char *value) {
  gs_formal p;
  return find_attribute(op, opset, attribute, &p) ? place_among_choices(&p, value) : -1;
}

// ---- Refusing

// Adds "; did you mean 'b'?" to the message, or else `otherwise` and the list "a, b". Splits `words`.
static gs_status suggest(const char *wanted, char *words, const char *otherwise, gs_error *err) {
  gs_nearest nearest = {.wanted = wanted};
  char known[400] = "";
  for (char *rest, *word = strtok_r(words, "|", &rest); word; word = strtok_r(NULL, "|", &rest)) {
    gs_nearest_offer(&nearest, word);
    gs_append_item(known, sizeof known, word);
  }
  if (nearest.best)
    gs_append(err->message, sizeof err->message, "%s", gs_nearest_hint(&nearest));
  else
    gs_append(err->message, sizeof err->message, "; %s %s", otherwise, *known ? known : "none");
  return GS_INVALID_ARGUMENT;
}

// Adds to the message where `p` belongs, and what has its name in this opset.
static gs_status refuse_other_form(const gs_op *op, int opset, const gs_formal *p, gs_error *err) {
  bool is_later = p->since > opset;
  gs_append(err->message, sizeof err->message, " is %s opset %d, and this is opset %d",
            is_later ? "new in" : "gone since", is_later ? p->since : p->until + 1, opset);
  gs_formal now;
  EACH_FORMAL(now, op) {
    if (!gs_formal_exists_in(&now, opset) || now.name_length != p->name_length ||
        strncmp(now.name, p->name, (size_t)p->name_length) != 0)
      continue;
    if (now.role == GS_AS_ATTRIBUTE)
      gs_append(err->message, sizeof err->message, ", where it is an attribute");
    else
      gs_append(err->message, sizeof err->message, ", where it is input %zu", now.index);
  }
  return GS_INVALID_ARGUMENT;
}

static gs_status refuse_unknown(const gs_op *op, const gs_node *node, const char *name, gs_error *err) {
  char known[400] = "";
  gs_formal p;
  EACH_FORMAL(p, op) {
    if (p.role != GS_AS_ATTRIBUTE) continue;
    if (gs_formal_exists_in(&p, node->opset)) gs_append(known, sizeof known, "%.*s|", p.name_length, p.name);
    if (!is_named(&p, name)) continue;
    gs_error_set(err, "attribute '%s'", name);
    return refuse_other_form(op, node->opset, &p, err);
  }
  int newest = gs_op_newest_opset(op);
  gs_error_set(err, "attribute '%s' is unknown", name);
  if (node->opset > newest)
    gs_append(err->message, sizeof err->message, " up to opset %d, the newest that this graphstep knows",
              newest);
  return suggest(name, known, "the operator takes", err);
}

// ---- Checking

static const char *type_name(const gs_attribute *attribute, bool is_list) {
  switch (attribute->type) {
  case GS_ATTRIBUTE_INTS: return is_list ? "ints" : "int";
  case GS_ATTRIBUTE_FLOATS: return is_list ? "floats" : "float";
  case GS_ATTRIBUTE_STRINGS: return is_list ? "strings" : "string";
  case GS_ATTRIBUTE_TENSOR: return "tensor";
  case GS_ATTRIBUTE_BLOCK: return "graph";
  default:
    return gs_dtype_in(attribute->declared->dtype, ~GS_ELEMENTS & ~GS_ONLY(GS_UNTYPED))
               ? "tensor"
               : "type";  // as of strings
  }
}

static gs_status check_value(const gs_formal *p, const gs_attribute *attribute, bool is_eager,
                             gs_error *err) {
  const char *expected = has_choices(p) ? "string" : p->type,
             *given = type_name(attribute, attribute->is_list);
  int length = (int)strcspn(expected, " ");
  bool is_either = is_eager && attribute->count == 1;
  if (!spells(expected, length, given) &&
      !(is_either && spells(expected, length, type_name(attribute, !attribute->is_list))))
    return gs_fail(err, GS_INVALID_ARGUMENT, "attribute '%s' is given as %s, and must be %.*s",
                   attribute->name, given, length, expected);
  if (!has_choices(p) || place_among_choices(p, *attribute->strings) >= 0) return GS_OK;
  char choices[400] = "";
  gs_append(choices, sizeof choices, "%.*s", p->type_length, p->type);
  gs_error_set(err, "attribute '%s' cannot be '%s'", attribute->name, *attribute->strings);
  return suggest(*attribute->strings, choices, "it is one of", err);
}

static const gs_attribute *first_given(const gs_node *node, const gs_formal *p) {
  GS_EACH (attribute, node->attributes)
    if (is_named(p, attribute->name)) return attribute;
  return NULL;
}

// ONNX leaves names that begin with "__" to tools. Before opset 6 there was a hint for reusing memory.
static bool changes_no_value(const gs_node *node, const char *name) {
  return !strncmp(name, "__", 2) || (!*node->domain && node->opset < 6 && !strcmp(name, "consumed_inputs"));
}

static gs_status check_attribute(const gs_op *op, const gs_node *node, const gs_attribute *attribute,
                                 bool is_eager, gs_error *err) {
  gs_formal p;
  if (!find_attribute(op, node->opset, attribute->name, &p))
    return changes_no_value(node, attribute->name) ? GS_OK : refuse_unknown(op, node, attribute->name, err);
  if (first_given(node, &p) != attribute)
    return gs_fail(err, GS_INVALID_ARGUMENT, "attribute '%s' is given twice", attribute->name);
  return check_value(&p, attribute, is_eager, err);
}

static bool is_given(const gs_node *node, const gs_formal *p) {
  if (p->role == GS_AS_ATTRIBUTE) return first_given(node, p);
  gs_ids ids = p->role == GS_AS_INPUT ? node->inputs : node->outputs;
  return p->index < ids.count && ids.items[p->index] != GS_NONE;
}

static bool is_in_effect(const gs_node *node, const gs_formal *p) {
  const gs_attribute *given = p->role == GS_AS_ATTRIBUTE ? first_given(node, p) : NULL;
  if (!given) return is_given(node, p);
  return has_choices(p) ? place_among_choices(p, *given->strings) : *given->ints;
}

// Whether the opset has anything in that input's or output's place.
static bool has_place(const gs_op *op, int opset, const gs_formal *other) {
  gs_formal p;
  EACH_FORMAL(p, op) {
    if (p.role == other->role && p.index == other->index && gs_formal_exists_in(&p, opset)) return true;
  }
  return false;
}

static void describe(const gs_formal *p, gs_error *err) {
  if (p->role == GS_AS_ATTRIBUTE)
    gs_error_set(err, "attribute '%.*s'", p->name_length, p->name);
  else
    gs_error_set(err, "%s %zu, '%.*s',", p->role == GS_AS_INPUT ? "input" : "output", p->index,
                 p->name_length, p->name);
}

gs_status gs_signature_check(const gs_op *op, const gs_node *node, bool is_eager, gs_error *err) {
  if (!op->signature) return GS_OK;
  GS_EACH (attribute, node->attributes) GS_TRY(check_attribute(op, node, attribute, is_eager, err));
  gs_formal p;
  EACH_FORMAL(p, op) {
    if (p.role == GS_AS_ATTRIBUTE || !is_given(node, &p) || has_place(op, node->opset, &p)) continue;
    describe(&p, err);
    return refuse_other_form(op, node->opset, &p, err);
  }
  EACH_FORMAL(p, op) {
    bool is_missing = p.is_required && gs_formal_exists_in(&p, node->opset) && !is_given(node, &p);
    if (!is_missing && !(p.is_unsupported && is_in_effect(node, &p))) continue;
    describe(&p, err);
    gs_append(err->message, sizeof err->message, is_missing ? " is missing" : " is not supported");
    return GS_INVALID_ARGUMENT;
  }
  return gs_op_check_input_count(op, node->inputs.count, err);
}
