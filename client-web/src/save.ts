/** Has the browser download `data`, under a name that any file system takes. */
export function saveFile(name: string, data: Blob): void {
  const href = URL.createObjectURL(data);
  const download = name.replace(/[^\p{L}\p{N}.-]+/gu, "_").replace(/^[_.]+/, "");
  Object.assign(document.createElement("a"), { href, download }).click();
  URL.revokeObjectURL(href);
}
