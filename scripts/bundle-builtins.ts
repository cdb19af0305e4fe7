import type { Rolldown } from "tsdown";

const PREFIX = "\0builtin:";

/** These modules take up to 8 ms to load and few starts use them, so the first call of a function loads its module. */
export const deferredBuiltinsPlugin: Rolldown.Plugin = {
  name: "deferred-builtins",
  resolveId: {
    order: "pre",
    filter: { id: /^node:(crypto|fs\/promises|stream\/consumers)$/ },
    handler: (id, importer, { kind }) =>
      kind === "import-statement" && !importer?.endsWith(".d.ts") ? PREFIX + id : null,
  },
  load: {
    filter: { id: new RegExp(`^${PREFIX}`) },
    handler(id) {
      const name = id.slice(PREFIX.length);
      const loadModule = `process.getBuiltinModule("${name}")`;
      const exports = Object.entries(process.getBuiltinModule(name) ?? {}).map(([key, value]) => {
        const isFunction = typeof value === "function" && /^[a-z]/.test(key);
        const initializer = isFunction
          ? `(...args) => ${loadModule}.${key}(...args)`
          : `/* @__PURE__ */ (() => ${loadModule}.${key})()`;
        return `const _${key} = ${initializer}; export { _${key} as ${key} };`;
      });
      return `export default /* @__PURE__ */ ${loadModule};\n${exports.join("\n")}`;
    },
  },
};
