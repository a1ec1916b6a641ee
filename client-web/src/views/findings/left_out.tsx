// What a study could not look at.
import type { Unchecked } from "../../protocol";

export function LeftOut({ unchecked }: { unchecked: Unchecked[] }) {
  return (
    <>
      {unchecked.map(({ what, reason }) => (
        <p key={what}>
          <b class="warning">Unchecked:</b> {what}: {reason}
        </p>
      ))}
    </>
  );
}
