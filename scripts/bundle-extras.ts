import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { toJsonSchema } from "@valibot/to-json-schema";
import type { Rolldown } from "tsdown";
import { clusterOptionDescriptions, optionDefinitions } from "../src/config/options.ts";

/** Emits the bundle's module type, the JSON Schema of the settings files, and the licenses of the bundled libraries. */
export const extrasPlugin: Rolldown.Plugin = {
  name: "extras",
  generateBundle() {
    this.emitFile({ type: "asset", fileName: "package.json", source: '{ "type": "commonjs" }\n' });
    this.emitFile({
      type: "asset",
      fileName: "schema.json",
      source: `${JSON.stringify(buildSettingsSchema(), null, 2)}\n`,
    });
    this.emitFile({
      type: "asset",
      fileName: "THIRD-PARTY-LICENSES.txt",
      source: collectLicenses([...this.getModuleIds()]),
    });
  },
};

function buildSettingsSchema(): object {
  const properties = Object.entries(optionDefinitions).map(([key, option]) => {
    // Omit `$schema`, which is set once at the top level, and `pattern`, whose regex dialect few editors support.
    const { $schema, pattern, ...jsonSchema } = toJsonSchema(option.schema, { typeMode: "input", errorMode: "ignore" });
    return [key, { description: `${option.description}: ${option.expected}`, ...jsonSchema, enum: option.choices }];
  });
  for (const [key, description] of Object.entries(clusterOptionDescriptions))
    properties.push([key, { description, type: key === "failoverTimeout" ? ["string", "number"] : "string" }]);
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "squads settings",
    type: "object",
    properties: Object.fromEntries(properties),
    additionalProperties: false,
  };
}

function collectLicenses(moduleIds: string[]): string {
  const packageDirectories = new Set(
    moduleIds.flatMap((id) => /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0] ?? []),
  );
  const texts = [...packageDirectories]
    .filter((directory) => existsSync(join(directory, "package.json")))
    .sort()
    .map((directory) => {
      const { name, version, license } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
      const licenseFile = readdirSync(directory).find((entry) => /^licen[sc]e/i.test(entry));
      return `${name} ${version} (${license})\n\n${licenseFile ? readFileSync(join(directory, licenseFile), "utf8").trim() : ""}\n`;
    });
  return texts.join(`\n${"-".repeat(80)}\n\n`);
}
