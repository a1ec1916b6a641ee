import { render } from "preact";
import { startFindings } from "./state/findings";
import { startFollowing } from "./state/follow";
import { startGraphs } from "./state/graphs";
import { startSelection } from "./state/selection";
import { startSession } from "./state/session";
import { App } from "./views/app";

startSession();
startGraphs();
startSelection();
startFollowing();
startFindings();
render(<App />, document.body);
