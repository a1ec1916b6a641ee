import { formatCount } from "../../format";
import type { TensorInfo } from "../../protocol";
import { readTime } from "../../state/moment";
import { live } from "../../state/session";

/** A running target answers each view from the step that it has got to, so each says which that was. */
export function OwnStep({ info }: { info: TensorInfo | undefined }) {
  const { at, stop } = readTime.value;
  return info && live.value && !at && !stop ? <i class="unbroken">step {formatCount(info.step)}</i> : null;
}
