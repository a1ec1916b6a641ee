// The manual page, in roff.
#include "cmd/catalogue.h"
#include "cmd/commands/commands.h"
#include "report/json.h"

static const char opening[] =
    ".TH GRAPHSTEP 1 \"\" \"graphstep " GS_VERSION
    "\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\ngraphstep \\- " GS_TAGLINE
    "\n"
    ".SH SYNOPSIS\n.B graphstep\n.I COMMAND\n.RI [ OPERAND ]...\\& [ FLAG ]...\n"
    ".SH DESCRIPTION\n"
    "graphstep runs a model, stops at the operation that went wrong, and says why.\n"
    "Targets attach to a server, and the other commands are that server's clients.\n"
    "Every command takes these flags:\n";

static const char closing[] =
    ".SH \"EXIT STATUS\"\n0 when done, 1 for an error, 2 for bad usage, 3 if\n"
    ".B run\nhad a hit or\n.B diff\nfound a difference, and with\n"
    ".B \\-\\-strict\n4 if nothing was found but something could not be checked.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B GRAPHSTEP_SERVER\nThe server that clients call.\n"
    ".TP\n.B GRAPHSTEP_PYTHON\nThe Python that runs a script, if not python3.\n"
    ".TP\n.B GRAPHSTEP_TOKEN\nThe token that every call needs, if not the one that the server makes.\n"
    ".TP\n.B GRAPHSTEP_CA\nA file of the issuers to trust at a tls:// address, in place of the system's.\n"
    ".TP\n.B NO_COLOR\nTurns colour off, unless it is empty.\n"
    ".SH FILES\nUnder the prefix of the installation, such as /usr:\n"
    ".TP\n.I share/graphstep/examples/gan/gan.json\nA program that goes wrong, to try with\n.BR debug .\n"
    ".TP\n.I share/doc/graphstep\nThe whole manual.\n";

// Plain text, as roff must have it to keep dashes and quotes fit for pasting into a shell.
static void put_text(FILE *out, const char *before, const char *text, const char *after) {
  fprintf(out, "%s\\&", before);
  for (; text && *text; text++) {
    const char *escape = *text == '-' ? "\\-" : *text == '\'' ? "\\(aq" : *text == '\\' ? "\\e" : NULL;
    escape ? fputs(escape, out) : fputc(*text, out);
  }
  fputs(after, out);
}

static void put_flags(FILE *out, const gs_flag *flags) {
  for (; flags && flags->name; flags++) {
    put_text(out, ".TP\n\\fB\\-\\-", flags->name, " ");
    put_text(out, "\\fI", flags->value, "\\fR\n");
    put_text(out, "", flags->help, "\n");
  }
}

static void put_page(FILE *out) {
  fputs(opening, out);
  put_flags(out, gs_common_flags);
  fputs(".SH COMMANDS\n", out);
  for (const gs_command *const *each = gs_commands; *each; each++) {
    put_text(out, ".SS ", (*each)->name, " ");
    put_text(out, "\\fI", (*each)->operands, "\\fR\n");
    put_text(out, "", (*each)->summary, "\n");
    for (size_t i = 0; i < GS_COUNT((*each)->flags); i++) put_flags(out, (*each)->flags[i]);
    put_text(out, ".PP\nExample: \\fBgraphstep ", (*each)->example, "\\fR\n");
  }
  fputs(closing, out);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  char *page;
  FILE *out = open_memstream(&page, &(size_t){0});
  if (!out) return gs_out_of_memory(err);
  put_page(out);
  if (fclose(out)) return gs_out_of_memory(err);
  if (call->json)
    gs_emit("manual", "s:s", "text", page);
  else
    fputs(page, stdout);
  free(page);
  return GS_OK;
}

const gs_command gs_command_manual = {
    .name = "manual",
    .summary = "print the manual page's source, for 'man -l -'",
    .example = "manual",
    .run = run,
};
