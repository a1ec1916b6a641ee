// The mistakes that the job has reported, each once however many ranks made it.
import { computed, signal } from "@preact/signals";
import { formatCount, formatSource } from "../../format";
import type { Mistake } from "../../protocol";
import { treeOf } from "../../state/graphs";
import { selectValue } from "../../state/selection";
import { ranks } from "../../state/session";
import { SourceButton } from "../source";

const keyOf = ({ rule, tensor, position }: Mistake) => [rule, tensor, position?.source.map(formatSource)[0]].join();
const chosen = signal("");

export const mistakes = computed(() => {
  const all = ranks.value.flatMap((rank) => rank.mistakes);
  return all.filter((mistake, i) => all.findIndex((other) => keyOf(other) === keyOf(mistake)) === i);
});

export function showMistake(mistake: Mistake): void {
  chosen.value = keyOf(mistake);
  document.querySelectorAll(".mistakes li")[mistakes.peek().indexOf(mistake)]?.scrollIntoView({ block: "nearest" });
  const tree = treeOf(mistake.position?.root);
  const value = tree?.graph.findValue(mistake.tensor) ?? -1;
  if (tree && value >= 0) selectValue(tree, value, true);
}

export function Mistakes() {
  if (!mistakes.value.length) return null;
  return (
    <section class="mistakes" aria-label="Mistakes">
      <div class="row">
        <h2>Mistakes</h2>
      </div>
      <ul>
        {mistakes.value.map((mistake) => {
          const { rule, position, reason, remedy } = mistake;
          return (
            <li key={keyOf(mistake)} aria-current={keyOf(mistake) === chosen.value}>
              <button class="row" onClick={() => showMistake(mistake)}>
                <b class="grow">{rule}</b> <i>step {formatCount(position?.step ?? 0)}</i>
              </button>
              {position?.source[0] && <SourceButton line={position.source[0]} />}
              <p>{reason}</p>
              <p class="remedy">{remedy}</p>
            </li>
          );
        })}
      </ul>
    </section>
  );
}
