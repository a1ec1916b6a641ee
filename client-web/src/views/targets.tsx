// Choosing among everyone's targets. The page never goes to another by itself.
import { useState } from "preact/hooks";
import { formatDuration, formatTime } from "../format";
import type { Target } from "../protocol";
import { findAlarmed, jobId, jobName, ranksOf } from "../state/ranks";
import { caller, isLive, newcomer, showTarget, target, targets } from "../state/session";
import { IconButton, Menu } from "./controls";
import { describeState } from "./state_name";

/** A job is listed once, as the rank that holds it up. The user's own come first, and the newest of those. */
function listJobs(): Target[] {
  const all = targets.value;
  const jobs = [...new Map(all.map((each) => [jobId(each), each])).values()].reverse().map((each) => {
    const ranks = ranksOf(all, each);
    return findAlarmed(ranks)[0] ?? ranks.find(isLive) ?? each;
  });
  const isOthers = ({ owner }: Target) => Number(owner !== caller.value?.user);
  return jobs.sort((a, b) => isOthers(a) - isOthers(b));
}

function JobRow({ job }: { job: Target }) {
  const { owner, host, started, stop, stoppedSince } = job;
  const state = describeState(job);
  const facts = [host ? `${owner} on ${host}` : owner, started && `started ${formatTime(started)}`];
  return (
    <button
      class="job"
      aria-current={!!target.value && jobId(job) === jobId(target.value)}
      onClick={() => showTarget(job)}
    >
      <span class="row">
        <b class="grow cut">{jobName(job)}</b> <span class={`badge ${state.toLowerCase()}`}>{state}</span>{" "}
        {isLive(job) && stop && stoppedSince > 0 && <i>for {formatDuration(Date.now() / 1000 - stoppedSince)}</i>}
      </span>{" "}
      <i>{facts.filter(Boolean).join(", ")}</i>
    </button>
  );
}

export function JobList() {
  return (
    <>
      {listJobs().map((job) => (
        <JobRow key={job.id} job={job} />
      ))}
    </>
  );
}

export function TargetPicker({ shown }: { shown: Target }) {
  return (
    <Menu label="Target" text={<b class="target cut">{jobName(shown)}</b>}>
      <JobList />
    </Menu>
  );
}

export function Newcomer() {
  const [dismissed, setDismissed] = useState("");
  const job = newcomer.value;
  if (!job || jobId(job) === dismissed) return null;
  return (
    <p class="remark row server" role="status" aria-label="New target">
      <span class="grow">
        Your target <b>{jobName(job)}</b> has attached.{" "}
        <button class="link" onClick={() => showTarget(job)}>
          Show it
        </button>
      </span>
      <IconButton icon="close" label="Stay here" onClick={() => setDismissed(jobId(job))} />
    </p>
  );
}
