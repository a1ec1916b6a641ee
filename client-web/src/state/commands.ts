// What can be done to the selection, for the inspector's buttons, the context menu and the keyboard alike.
import { computed, signal } from "@preact/signals";
import { ResumeRequest_Mode as Mode } from "../protocol";
import { scopeGlob } from "../watch/complete";
import { literalGlob, watchWord } from "../watch/glob";
import { addWatch, breakpointAt, toggleBreakpoint } from "./actions";
import { extract } from "./findings";
import { roots } from "./graphs";
import { shownMoment } from "./moment";
import { canMove, resume } from "./moves";
import { selected } from "./selection";
import type { Selected } from "./selection";
import { archived, can, readOnly } from "./session";

export interface Command {
  readonly label: string;
  readonly title: string;
  readonly key: string;
  readonly disabled?: boolean;
  readonly active?: boolean;
  readonly run: () => void;
}

/** Text for the watch editor to take up, with its condition selected so that typing replaces it. */
export const watchDraft = signal<{ condition: string; clauses: string } | undefined>(undefined);

/** The clauses that narrow a watch to the selection, where the language can say it. */
function clausesFor({ tree: { graph }, item, node, value }: Selected): string | undefined {
  const root = `root ${watchWord(graph.root)}`;
  const entry = graph.nodes[node] ?? graph.values[value];
  const glob = entry ? literalGlob(entry.name) : item?.scope && scopeGlob(item.scope);
  if (!glob) return item?.kind === "root" ? root : undefined;
  return `on ${watchWord(glob)}${roots.value.length > 1 ? ` ${root}` : ""}`;
}

export const commands = computed((): Command[] => {
  if (!selected.value) return [];
  const { root, nodes } = selected.value.tree.graph;
  const node = nodes[selected.value.node]?.name;
  const clauses = clausesFor(selected.value);
  const list: Command[] = [];
  if (node && !archived.value) {
    list.push(
      {
        label: "Breakpoint",
        title: "Stop before this node",
        key: "b",
        disabled: readOnly.value,
        active: !!breakpointAt(root, node),
        run: () => toggleBreakpoint(root, node),
      },
      {
        label: "Run to here",
        title: "Continue until this node",
        key: "r",
        disabled: !canMove.value,
        run: () => resume(Mode.NODE, { root, node }),
      },
    );
  }
  if (clauses) {
    list.push(
      {
        label: "Watch",
        title: "Stop at a NaN or infinity here",
        key: "w",
        disabled: readOnly.value,
        run: () => addWatch(`nonfinite ${clauses}`),
      },
      {
        label: "Watch for…",
        title: "Write a condition to watch for here",
        key: "W",
        disabled: readOnly.value,
        run: () => (watchDraft.value = { condition: "nonfinite", clauses }),
      },
    );
  }
  if (node && can("extract")) {
    list.push({
      label: "Extract",
      title: "Download this node, with its actual inputs, as an ONNX test case",
      key: "x",
      run: () => extract(node, { root, node, at: shownMoment.value }),
    });
  }
  return list;
});
