import { formatSource, lastSegment } from "../format";
import type { SourceLine } from "../protocol";
import { showSearch } from "./graph/search";

export function SourceButton({ line }: { line: SourceLine }) {
  const place = formatSource(line);
  return (
    <button class="source" title={`Find the nodes of ${place}\n${line.text}`} onClick={() => showSearch(place)}>
      <span class="link">{lastSegment(place)}</span> {line.function && <i>{line.function} </i>}
      <code>{line.text}</code>
    </button>
  );
}
