// make writes web_files.inc, with a line WEB_FILE(symbol, name, path) for each file.
#include "web/files.h"

#include <string.h>

#include "base/text.h"
#include "hub/embed.h"

#define WEB_FILE(symbol, name, path) GS_EMBED(symbol, path);
#include "web_files.inc"
#undef WEB_FILE

static const char no_client[] =
    "<!doctype html><title>graphstep</title><p>This graphstep was built without its web client. "
    "Install Node and npm (<code>make setup</code>), and run <code>make</code> again.\n";

static const gs_web_file files[] = {
#define WEB_FILE(symbol, name, path) {name, symbol, symbol##_end},
#include "web_files.inc"
    {"index.html", no_client, no_client + sizeof no_client - 1},
};

const gs_web_file *gs_web_file_find(const char *path) {
  if (*path++ != '/') return NULL;
  for (size_t i = 0; i < GS_COUNT(files); i++)
    if (!strcmp(files[i].name, *path ? path : "index.html")) return &files[i];
  return NULL;
}

const char *gs_web_file_type(const gs_web_file *file) {
  static const char *const types[][2] = {
      {".html", "text/html; charset=utf-8"},
      {".js", "text/javascript; charset=utf-8"},
      {".css", "text/css; charset=utf-8"},
      {".svg", "image/svg+xml"},
  };
  for (size_t i = 0; i < GS_COUNT(types); i++)
    if (gs_ends_with(file->name, types[i][0])) return types[i][1];
  return "application/octet-stream";
}
