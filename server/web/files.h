// The web client's files, which are built into the executable. The table is constant.
#ifndef GS_WEB_FILES_H
#define GS_WEB_FILES_H

typedef struct gs_web_file {
  const char *name;
  const char *bytes, *end;
} gs_web_file;

// By the path of a request, such as "/app.js" or "/". NULL if there is none.
const gs_web_file *gs_web_file_find(const char *path);

const char *gs_web_file_type(const gs_web_file *file);

#endif
