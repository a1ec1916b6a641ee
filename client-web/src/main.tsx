import { render } from "preact";
import { startFindings } from "./state/findings";
import { startGraphs } from "./state/graphs";
import { startSelection } from "./state/selection";
import { startSession } from "./state/session";
import { App } from "./views/app";

startSession();
startGraphs();
startSelection();
startFindings();
render(<App />, document.body);
