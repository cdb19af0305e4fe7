import type { UserConfig } from "tsdown";

/** Fills in the exports of Yoga's WebAssembly module before the call returns. */
const loadYogaSync = (base64: string): string => `export default () => {
  const module = new WebAssembly.Module(Uint8Array.fromBase64("${base64}"));
  const yoga = { instantiateWasm: (imports, resolve) => resolve(new WebAssembly.Instance(module, imports)) };
  loadYoga(yoga);
  return yoga;
};`;

export const inkConfig = {
  define: { "process.env.NODE_ENV": '"production"' },
  plugins: [
    {
      // The user's environment variables would otherwise enable the development modes of React and Ink.
      name: "ink-without-devtools",
      // Ink imports `process`, and `define` replaces only globals.
      transform: {
        filter: { id: /\/ink\/build\// },
        handler: (code) => code.replaceAll("process.env['DEV']", "undefined"),
      },
      // The bundler resolves this import even in dead code, and it requires a package that is not installed.
      load: { filter: { id: /\/ink\/build\/devtools\.js$/ }, handler: () => "" },
    },
    {
      // Ink's layout engine loads with a top-level await, which CommonJS does not have.
      name: "yoga-without-await",
      transform: {
        filter: { id: /\/yoga-layout\/dist\// },
        handler(code) {
          const base64 = /(?<=;base64,)[\w+/=]+/.exec(code)?.[0];
          return base64
            ? code.replace(base64, "").replace("export default loadYoga;", loadYogaSync(base64))
            : code.replace("await loadYoga()", "loadYoga()");
        },
      },
    },
  ],
} satisfies UserConfig;
