// The one screen. A pane is there only while it has something to show.
import { useEffect } from "preact/hooks";
import { notice } from "../state/actions";
import { commands } from "../state/commands";
import { finding } from "../state/findings";
import { roots } from "../state/graphs";
import { showsHealth } from "../state/health";
import { selected } from "../state/selection";
import { link, loaded, pins, target } from "../state/session";
import { Coverage } from "./coverage";
import { CausePane } from "./findings/cause";
import { DiffPane } from "./findings/diff";
import { PrecisionPane } from "./findings/precision";
import { GraphPane } from "./graph/pane";
import { Header } from "./header";
import { HealthPane } from "./health/pane";
import { History } from "./history";
import { useKeys } from "./hooks";
import { Inspector } from "./inspector";
import { Progress } from "./progress";
import { Ranks } from "./ranks";
import { ServerNotices } from "./server_notices";
import { Newcomer } from "./targets";
import { Timeline } from "./timeline";
import { Breakpoints } from "./watch/breakpoints";
import { Hits } from "./watch/hits";
import { Mistakes } from "./watch/mistakes";
import { Watches } from "./watch/watches";
import { TokenForm, Welcome } from "./welcome";

const NOTICE_MS = 6000;

function Notice() {
  const shown = notice.value;
  useEffect(() => {
    const timer = setTimeout(() => (notice.value = undefined), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div class="notices" role="status">
      {link.value === "reconnecting" && <p class="notice failed">No connection to the server. Reconnecting…</p>}
      <Progress />
      {shown && <p class={shown.failed ? "notice failed" : "notice"}>{shown.text}</p>}
    </div>
  );
}

function SelectionKeys() {
  useKeys(Object.fromEntries(commands.value.map(({ key, run, disabled }) => [key, disabled ? undefined : run])));
  return null;
}

function Finding() {
  const shown = finding.value;
  if (shown?.kind === "cause") return <CausePane {...shown} />;
  if (shown?.kind === "precision") return <PrecisionPane {...shown} />;
  return shown ? <DiffPane {...shown} /> : null;
}

function Work() {
  if (!target.value) return <Welcome />;
  return (
    <>
      <div class="centre">
        <Newcomer />
        <Ranks />
        <Coverage />
        {showsHealth.value && <HealthPane />}
        {(!showsHealth.value || roots.value.length > 0) && <GraphPane />}
        <Finding />
        {pins.value.length > 0 && <History />}
      </div>
      {selected.value && <Inspector />}
    </>
  );
}

export function App() {
  return (
    <>
      <Header />
      {link.value !== "refused" && <ServerNotices />}
      {link.value === "refused" ? (
        <TokenForm />
      ) : (
        loaded.value && (
          <main inert={link.value !== "open"}>
            <aside class="sidebar">
              <Hits />
              <Mistakes />
              <Watches />
              <Breakpoints />
            </aside>
            <Work />
          </main>
        )
      )}
      <Timeline />
      <Notice />
      <SelectionKeys />
    </>
  );
}
