// Long work, whoever asked for it. The page can cancel only its own.
import { formatCount } from "../format";
import { job } from "../state/job";
import { answering, target } from "../state/session";

export function Progress() {
  const work = answering.value ? target.value?.work : undefined;
  const own = job.value;
  if (!own && !work) return null;
  return (
    <div class="progress row" role="group" aria-label="Progress">
      {own && <b>{own.title}</b>}
      {work && (
        <i>
          {work.what} {work.total > 0 && `${formatCount(work.done)} of ${formatCount(work.total)}`}
        </i>
      )}
      {work?.total ? <progress value={Number(work.done)} max={Number(work.total)} /> : <progress key="unknown" />}
      {own && (
        <button class="small" onClick={own.cancel}>
          Cancel
        </button>
      )}
    </div>
  );
}
