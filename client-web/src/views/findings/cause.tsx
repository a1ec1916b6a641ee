// Why an element is not finite: the answer in words, beside the path in the order in which it was computed.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Request } from "../../connection";
import { formatCount, formatFrame, formatIndex, lastSegment, plural } from "../../format";
import type { Cause, CauseLink, Position } from "../../protocol";
import { extract, selectLink } from "../../state/findings";
import type { Finding } from "../../state/findings";
import { selectHit } from "../../state/selection";
import { address, can, jobCauses, targetId } from "../../state/session";
import { Path, Unsure } from "../controls";
import { SourceButton } from "../source";
import { Check, Pane } from "./pane";
import { RunUpChart } from "./run_up";

const nameElement = ({ element }: CauseLink) =>
  `${element?.tensor}${element?.index.length ? formatIndex(element.index) : ""}`;
const nameRun = ({ member, step, root, phase, frames }: Position) =>
  [
    member.case && `rank ${member.value}`,
    `step ${formatCount(step)}`,
    root,
    phase !== "forward" && phase,
    ...frames.map(formatFrame),
  ]
    .filter(Boolean)
    .join(" › ");

/** A line may break after a hyphen, which would part -inf from its sign. */
function Sentence({ text }: { text: string }) {
  return (
    <>
      {text.split(/(-inf)/).map((part, i) =>
        i % 2 ? (
          <span key={i} class="unbroken">
            {part}
          </span>
        ) : (
          part
        ),
      )}
    </>
  );
}

/** A library's folders would take more room than the rest of the sentence. */
function shortenFiles(text: string, { path }: Cause): string {
  const files = path.flatMap(({ position }) => position?.source[0]?.file || []);
  return files.reduce((short, file) => short.replaceAll(`${file}:`, () => `${lastSegment(file)}:`), text);
}

/** The ends of the path stay even if they only copy, and so does a guess. */
function isMereCopy({ path, origin }: Cause, link: CauseLink): boolean {
  return link.isCopy && !link.approximate && link !== path[0] && link !== path[origin];
}

/** A fault's hit is at its origin, so a question about the hit would leave out the rest of the path. */
function aboutHead({ path }: Cause): Request<"why"> | undefined {
  const { position, element } = path[0]!;
  if (!position || !element || Number.isFinite(element.value)) return undefined;
  const { root, step, event, updated } = position;
  return { tensor: { root, name: element.tensor, at: { step, event, updated } }, index: element.index };
}

function Links({ links, origin }: { links: readonly CauseLink[]; origin: CauseLink }) {
  const list = useRef<HTMLUListElement>(null);
  useLayoutEffect(() => list.current!.querySelector(".origin")?.scrollIntoView({ block: "nearest" }), [origin]);
  const { root, tensor } = address.value;
  return (
    <ul class="links" aria-label="Path" ref={list}>
      {links.map((link, i) => {
        const position = link.position!;
        const run = nameRun(position);
        return (
          <li key={i} class={link.element?.summary ? `${link.role} summed` : link.role}>
            {run !== nameRun((links[i - 1] ?? origin).position!) && <p class="muted">{run}</p>}
            <button
              title={`${nameElement(link)}\n${link.text}`}
              aria-current={position.root === root && link.element?.tensor === tensor}
              onClick={() => selectLink(link)}
            >
              <Path name={position.node} />
              <span>
                {link.approximate && <span class="badge">approximate</span>} <Sentence text={link.text} />
              </span>
            </button>
            {link.omitted > 0 && <p class="muted">{plural(link.omitted, "more link")}</p>}
          </li>
        );
      })}
    </ul>
  );
}

/** Offers the rank that made the bad value itself, if it has had a hit by then. */
function OtherRank({ step }: Position) {
  const hit = jobCauses.value.findLast(
    ({ first }) =>
      first.target !== targetId.value && first.cause?.fromOtherRank === false && first.position!.step <= step,
  )?.first;
  return (
    <p class="warning">
      It came through a collective, so its origin is on another rank.{" "}
      {hit && (
        <button class="link" onClick={() => selectHit(hit)}>
          Show its cause there
        </button>
      )}
    </p>
  );
}

export function CausePane({ cause, asked }: Extract<Finding, { kind: "cause" }>) {
  const [copies, setCopies] = useState(false);
  const origin = cause.path[cause.origin];
  const position = origin?.position;
  const telling = cause.path.filter((link) => !isMereCopy(cause, link));
  const tools = (
    <>
      {telling.length < cause.path.length && <Check label="Show copies" checked={copies} onChange={setCopies} />}
      {position && can("extract") && (
        <button
          class="small"
          title="Download this path, with its actual inputs, as an ONNX test case"
          onClick={() => extract(`${lastSegment(position.node)}-path`, { cause: aboutHead(cause) ?? asked })}
        >
          Extract path
        </button>
      )}
    </>
  );
  return (
    <Pane title="Why" tools={tools}>
      <div class="columns">
        <div class="answer">
          <p class="reason">
            {cause.unsure && <Unsure />} {cause.intended && <span class="badge">mask</span>}{" "}
            <Sentence text={cause.reason} />
          </p>
          {position && (
            <p>
              <button class="link" onClick={() => selectLink(origin)}>
                {nameElement(origin)}
                {origin.element?.tensor !== position.node && ` at ${position.node}`}
              </button>{" "}
              <i class="unbroken">{nameRun(position)}</i>
            </p>
          )}
          {position && cause.fromOtherRank && <OtherRank {...position} />}
          {position?.source[0] && <SourceButton line={position.source[0]} />}
          {cause.background && (
            <p>
              <Sentence text={shortenFiles(cause.background, cause)} />
            </p>
          )}
          {cause.remedy && !cause.unsure && (
            <p class="remedy">
              <b>Try</b> {cause.remedy}
            </p>
          )}
          {cause.runUp.map((runUp, i) => (
            <RunUpChart key={i} runUp={runUp} />
          ))}
        </div>
        {origin && <Links links={(copies ? cause.path : telling).toReversed()} origin={origin} />}
      </div>
    </Pane>
  );
}
