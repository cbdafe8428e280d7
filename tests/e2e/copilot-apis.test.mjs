// Copilot on the other two APIs that it speaks.
import { copilotApis } from "./backends/copilot.mjs";
import { vendorScenarios } from "./scenarios/index.mjs";

for (const [api, backend] of Object.entries(copilotApis))
  vendorScenarios(`Copilot on ${api}`, backend);
