// The ranks of the shown job, side by side.
import { formatCount } from "../format";
import type { Target } from "../protocol";
import { selectRank } from "../state/selection";
import { ranks, targetId } from "../state/session";
import { describeState } from "./state_name";

function Rank({ rank }: { rank: Target }) {
  const position = rank.stop?.position ?? rank.position;
  const state = describeState(rank);
  return (
    <button
      class="row"
      aria-pressed={rank.id === targetId.value}
      title={[rank.name, rank.stop?.position?.node].join("\n")}
      onClick={() => selectRank(rank)}
    >
      <b>rank {rank.member?.rank}</b> <span class={`badge ${state.toLowerCase()}`}>{state}</span>{" "}
      <i>{rank.waiting ? "in a collective" : position && `step ${formatCount(position.step)} ${position.phase}`}</i>
    </button>
  );
}

export function Ranks() {
  const all = ranks.value;
  const expected = all[0]?.member?.ranks ?? 0;
  if (expected < 2) return null;
  return (
    <nav class="ranks" aria-label="Ranks">
      {all.map((rank) => (
        <Rank key={rank.id} rank={rank} />
      ))}
      {all.length < expected && (
        <i>
          {expected - all.length} of {expected} not here
        </i>
      )}
    </nav>
  );
}
