#include "rpc/token.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/text.h"

enum { MADE_TOKEN_DIGITS = 48 };

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static gs_path advertised_path(int port) {
  gs_path link = gs_user_state_folder();
  gs_append(link.text, PATH_MAX, "/token-%d", port);
  return link;
}

static gs_status file_failure(const char *action, const char *name, gs_error *err) {
  return gs_fail(err, GS_FAILED_PRECONDITION, "cannot %s %s: %s", action, name, strerror(errno));
}

gs_status gs_random_hex(char *out, size_t length, gs_error *err) {
  if (getentropy(out, length)) return file_failure("get", "random bytes", err);
  for (size_t i = 0; i < length; i++) out[i] = "0123456789abcdef"[out[i] & 15];
  out[length] = '\0';
  return GS_OK;
}

gs_status gs_token_parse(const char *text, const char *source, gs_token *out_token, gs_error *err) {
  while (isspace((unsigned char)*text)) text++;
  size_t length = strlen(text);
  while (length && isspace((unsigned char)text[length - 1])) length--;
  bool fit = length && length < sizeof out_token->text;
  for (size_t i = 0; i < length; i++) fit &= text[i] >= ' ' && text[i] <= '~';
  if (!fit)
    return gs_fail(err, GS_INVALID_ARGUMENT, "%s: a token is 1 to 256 printable ASCII characters", source);
  *out_token = (gs_token){0};
  memcpy(out_token->text, text, length);
  return GS_OK;
}

static gs_status read_file(const char *name, gs_token *out_token, gs_error *err) {
  FILE *file = fopen(name, "re");
  if (!file) return file_failure("read", name, err);
  char text[2 * sizeof out_token->text];
  text[fread(text, 1, sizeof text - 1, file)] = '\0';
  fclose(file);
  GS_TRY(gs_token_parse(text, name, out_token, err));
  return realpath(name, out_token->path) ? GS_OK : file_failure("find", name, err);
}

// The file appears whole or not at all, and of two servers that start together the first one wins.
static gs_status make_file(const char *name, gs_error *err) {
  char text[MADE_TOKEN_DIGITS + 1];
  GS_TRY(gs_random_hex(text, MADE_TOKEN_DIGITS, err));
  gs_path draft = {""};
  gs_append(draft.text, PATH_MAX, "%s.XXXXXX", name);
  int fd = mkstemp(draft.text);  // with mode 0600
  if (fd < 0) return file_failure("write", name, err);
  bool made = dprintf(fd, "%s\n", text) > 0 && (!link(draft.text, name) || errno == EEXIST);
  gs_status status = made ? GS_OK : file_failure("write", name, err);
  close(fd);
  unlink(draft.text);
  return status;
}

gs_status gs_token_find(int port, gs_token *out_token, gs_error *err) {
  const char *given = variable("GRAPHSTEP_TOKEN");
  if (given) return gs_token_parse(given, "$GRAPHSTEP_TOKEN", out_token, err);
  *out_token = (gs_token){0};
  gs_path link = advertised_path(port);
  return access(link.text, F_OK) ? GS_OK : read_file(link.text, out_token, err);
}

gs_status gs_token_establish(const char *state_folder, gs_token *out_token, gs_error *err) {
  const char *given = variable("GRAPHSTEP_TOKEN");
  gs_path name = gs_user_state_folder();
  if (state_folder) snprintf(name.text, PATH_MAX, "%s", state_folder);
  if (state_folder || !given) GS_TRY(gs_make_folders(name.text, err));
  if (given) return gs_token_parse(given, "$GRAPHSTEP_TOKEN", out_token, err);
  gs_append(name.text, PATH_MAX, "/token");
  struct stat about;
  if (stat(name.text, &about))
    GS_TRY(make_file(name.text, err));
  else if (about.st_mode & (S_IRWXG | S_IRWXO))
    return gs_fail(err, GS_FAILED_PRECONDITION, "%s is open to other users; remove it, or give it mode 0600",
                   name.text);
  return read_file(name.text, out_token, err);
}

gs_status gs_token_advertise(const gs_token *token, int port, gs_error *err) {
  if (!*token->path) return GS_OK;
  GS_TRY(gs_make_folders(gs_user_state_folder().text, err));
  gs_path link = advertised_path(port);
  char current[PATH_MAX];
  if (realpath(link.text, current) && !strcmp(current, token->path)) return GS_OK;
  unlink(link.text);
  return symlink(token->path, link.text) ? file_failure("write", link.text, err) : GS_OK;
}

void gs_token_withdraw(int port) { unlink(advertised_path(port).text); }

bool gs_token_matches(const gs_token *token, const char *offered) {
  char padded[sizeof token->text] = {0};
  memcpy(padded, offered, strnlen(offered, sizeof padded));
  volatile char difference = 0;
  for (size_t i = 0; i < sizeof padded; i++) difference = (char)(difference | (padded[i] ^ token->text[i]));
  return !difference;
}
