// The views, by their name in the address.

import { Refusal } from "../api.js";
import * as history from "./history.js";
import * as proxies from "./proxies.js";
import * as proxy from "./proxy.js";
import * as resource from "./resource.js";
import * as resources from "./resources.js";
import * as revision from "./revision.js";
import * as rollouts from "./rollouts.js";
import * as zone from "./zone.js";
import * as zones from "./zones.js";

const views = new Map(Object.entries({ history, proxies, proxy, resource, resources, revision, rollouts, zone, zones }));
const unknown = { load: () => Promise.reject(new Refusal(404, "The dashboard has no such view.")) };

export const viewNamed = (name) => views.get(name) ?? unknown;
