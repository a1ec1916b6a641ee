// Reading commands from a person, with libedit: editing, a history that lasts, and completion.
// One thread uses it.
#ifndef GS_CMD_PROMPT_EDITOR_H
#define GS_CMD_PROMPT_EDITOR_H

#include "cmd/command.h"

typedef struct gs_editor gs_editor;

// Borrows the invocation, whose flags say which server to ask for names. On a terminal, Ctrl+C no longer ends
// this process.
gs_status gs_editor_open(const gs_invocation *call, gs_editor **out_editor, gs_error *err);
void gs_editor_close(gs_editor *editor);

// Borrowed until the next. NULL at the end of the input; Ctrl+C gives an empty line.
const char *gs_editor_read(gs_editor *editor);

#endif
