// The server's patterns: `*` stops at "/", `**` does not, `?` is one byte, and `\` makes the next one plain.

export function literalGlob(name: string): string {
  return name.replace(/[*?\\]/g, "\\$&");
}

/** A pattern as one word of a watch. */
export function watchWord(text: string): string {
  return /[\s,()"']/.test(text) ? `"${text.replaceAll('"', '\\"')}"` : text;
}

/** Only for marking breakpoints on the graph; the server decides what really matches. A leading "/" is optional. */
export function globToRegExp(glob: string): RegExp {
  const source = glob.replace(/^\//, "").replace(/\*+|\\?[^]/g, (part) => {
    if (part.startsWith("*")) return part.length > 1 ? "[^]*" : "[^/]*";
    return part === "?" ? "[^/]" : part.at(-1)!.replace(/[^\w]/, "\\$&");
  });
  return new RegExp(`^/?${source}$`);
}
