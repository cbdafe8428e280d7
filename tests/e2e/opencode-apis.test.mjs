// OpenCode 2 in front of each further vendor.
import { opencode2Apis } from "./backends/opencode.mjs";
import { vendorScenarios } from "./scenarios/index.mjs";

for (const [name, backend] of Object.entries(opencode2Apis))
  vendorScenarios(`OpenCode 2 on ${name}`, backend);
