#include "cmd/command.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/duration.h"
#include "base/text.h"
#include "cmd/catalogue.h"
#include "rpc/client.h"

enum { MAX_FLAGS = 48, OPERAND = 1, LONG_FLAG = 256 };

const gs_flag gs_common_flags[] = {
    {"json", NULL, "print JSON Lines"},
    {"help", NULL, "show this help"},
    {"version", NULL, "show the version"},
    {0},
};

static gs_status refuse_flag(gs_invocation *call, const struct option *options, const char *given,
                             gs_error *err) {
  if (optopt >= LONG_FLAG) {
    const struct option *option = &options[optopt - LONG_FLAG];
    return gs_usage(call, err, "--%s %s", option->name, option->has_arg ? "needs a value" : "takes no value");
  }
  if (optopt) return gs_usage(call, err, "'%s' has no flag -%c", call->command->name, optopt);
  gs_nearest nearest = {.wanted = given};
  for (; options->name; options++) {
    const char *spelt = gs_arena_format(&call->arena, "--%s", options->name);
    if (spelt) gs_nearest_offer(&nearest, spelt);
  }
  return gs_usage(call, err, "'%s' has no flag %s%s", call->command->name, given, gs_nearest_hint(&nearest));
}

// A negative number is an operand.
static int next_argument(int count, char **arguments, const struct option *options) {
  char *text = optind < count ? arguments[optind] : "", *end = text;
  if (*text == '-') (void)strtod(text, &end);
  if (end == text || *end) return getopt_long(count, arguments, "-:", options, NULL);
  optarg = arguments[optind++];
  return OPERAND;
}

gs_status gs_invocation_parse(gs_invocation *call, int count, char **arguments, gs_error *err) {
  const gs_command *command = call->command;
  struct option options[MAX_FLAGS] = {0};
  const gs_flag *known;
  for (int i = 0; (known = gs_command_flag(command, (size_t)i)); i++) {
    assert(i + 1 < MAX_FLAGS);
    options[i] =
        (struct option){known->name, known->value ? required_argument : no_argument, NULL, LONG_FLAG + i};
  }
  bool stored = true;
  for (int got; (got = next_argument(count, arguments, options)) != -1;) {
    if (got == '?' || got == ':') return refuse_flag(call, options, arguments[optind - 1], err);
    if (got == OPERAND) {
      stored &= gs_vector_push(&call->operands, optarg);
    } else {
      gs_given_flag flag = {options[got - LONG_FLAG].name, optarg ? optarg : ""};
      stored &= gs_vector_push(&call->flags, flag);
    }
  }
  while (optind < count) stored &= gs_vector_push(&call->operands, arguments[optind++]);
  if (!stored) return gs_out_of_memory(err);
  call->json = gs_flag_given(call, "json");
  if (call->operands.count < command->least_operands && !call->script.count)
    return gs_usage(call, err, "'%s' needs %s", command->name, command->operands);
  if (call->operands.count > command->most_operands)
    return gs_usage(call, err, "'%s' did not expect '%s'", command->name,
                    call->operands.items[command->most_operands]);
  return GS_OK;
}

void gs_invocation_free(gs_invocation *call) {
  gs_channel_destroy(call->channel);
  gs_vector_free(&call->operands);
  gs_vector_free(&call->flags);
  gs_vector_free(&call->script);
  gs_arena_free(&call->arena);
}

char *gs_flag_text(const gs_invocation *call, const char *name, const char *otherwise) {
  GS_EACH (flag, call->flags) {
    if (!strcmp(flag->name, name)) otherwise = flag->value;
  }
  return (char *)otherwise;
}

gs_status gs_flag_list(gs_invocation *call, const char *name, gs_strings *out_list, gs_error *err) {
  *out_list = (gs_strings){.items = GS_ARENA_NEW(&call->arena, const char *, call->flags.count)};
  if (!out_list->items) return gs_out_of_memory(err);
  GS_EACH (flag, call->flags) {
    if (!strcmp(flag->name, name)) out_list->items[out_list->count++] = flag->value;
  }
  return GS_OK;
}

gs_status gs_flag_integer(gs_invocation *call, const char *name, int64_t least, int64_t most, int64_t *value,
                          gs_error *err) {
  const char *text = gs_flag_text(call, name, NULL);
  if (!text || (gs_parse_integer(text, value) && *value >= least && *value <= most)) return GS_OK;
  if (most == INT64_MAX)
    return gs_usage(call, err, "--%s takes a whole number of at least %" PRId64 ", not '%s'", name, least,
                    text);
  return gs_usage(call, err, "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", name,
                  least, most, text);
}

gs_status gs_flag_choice(gs_invocation *call, const char *name, const char *choices, int *index,
                         gs_error *err) {
  const char *text = gs_flag_text(call, name, NULL);
  if (!text) return GS_OK;
  *index = 0;
  for (const char *choice = choices; *choice; ++*index) {
    size_t length = strcspn(choice, "|");
    if (length == strlen(text) && !memcmp(choice, text, length)) return GS_OK;
    choice += length + (choice[length] == '|');
  }
  return gs_usage(call, err, "--%s takes %s, not '%s'", name, choices, text);
}

gs_status gs_flag_duration(gs_invocation *call, const char *name, int64_t *ns, gs_error *err) {
  const char *text = gs_flag_text(call, name, NULL);
  if (!text || gs_parse_duration(text, ns)) return GS_OK;
  return gs_usage(call, err, "--%s takes a duration such as 500ms, 30s, 10m or 2h, not '%s'", name, text);
}

gs_status gs_flag_size(gs_invocation *call, const char *name, size_t *bytes, gs_error *err) {
  static const char *const units[] = {"", "B", "B", "K", "KB", "KiB", "M", "MB", "MiB", "G", "GB", "GiB"};
  const char *text = gs_flag_text(call, name, NULL);
  if (!text) return GS_OK;
  char *unit;
  double number = strtod(text, &unit);
  for (size_t i = 0; i < GS_COUNT(units) && unit != text; i++) {
    double size = ldexp(number, 10 * (int)(i / 3));
    if (strcasecmp(unit + (*unit == ' '), units[i]) != 0 || !(size >= 0 && size < 0x1p62)) continue;
    *bytes = GS_MAX((size_t)size, 1);
    return GS_OK;
  }
  return gs_usage(call, err, "--%s takes a size such as 512K, 256M or 2G, not '%s'", name, text);
}

gs_status gs_operand_id(gs_invocation *call, size_t index, uint64_t *out_id, gs_error *err) {
  int64_t id;
  if (!gs_parse_integer(call->operands.items[index], &id) || id < 1)
    return gs_usage(call, err, "'%s' is not an id; the 'list' command shows them",
                    call->operands.items[index]);
  *out_id = (uint64_t)id;
  return GS_OK;
}

gs_status gs_operands_join(gs_invocation *call, size_t first, char **out_text, gs_error *err) {
  char *text = "";
  for (size_t i = first; text && i < call->operands.count; i++)
    text = gs_arena_format(&call->arena, i == first ? "%s%s" : "%s %s", text, call->operands.items[i]);
  return (*out_text = text) ? GS_OK : gs_out_of_memory(err);
}
