import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { ProviderName } from "../core/settings.ts";
import type { Env } from "../system/env.ts";

interface ScratchOptions {
  home: string;
  /** The scripted model server. */
  url: string;
  path: string;
}

/** Configures `provider` in a temporary home directory. Returns an environment in which it connects only to `url`. */
export function createScratchEnv(provider: ProviderName, options: ScratchOptions): Env {
  mkdirSync(options.home, { recursive: true });
  return { HOME: options.home, PATH: options.path, ...CONFIGURE_BY_PROVIDER[provider](options) };
}

const DUMMY_API_KEY = "dummy-key";

const CONFIGURE_BY_PROVIDER: Record<ProviderName, (options: ScratchOptions) => Env> = {
  claude: ({ url }) => ({
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: DUMMY_API_KEY,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_MAX_RETRIES: "0",
  }),

  codex({ home, url }) {
    writeConfigFile(join(home, ".codex/config.toml"), buildCodexConfig(url));
    // Codex refuses to install its sandbox helper in a home directory under TMPDIR.
    return { CODEX_API_KEY: DUMMY_API_KEY, TMPDIR: createTemporaryDirectory(home) };
  },

  gemini({ home, url }) {
    const settings = {
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false, maxAttempts: 1 },
      model: { name: "gemini-2.5-pro" },
      privacy: { usageStatisticsEnabled: false },
      telemetry: { enabled: false },
      tools: { useRipgrep: false },
      security: { auth: { selectedType: "gemini-api-key" } },
    };
    writeConfigFile(join(home, ".gemini/settings.json"), JSON.stringify(settings));
    // Gemini CLI writes a report to TMPDIR for each failed request.
    return { GEMINI_API_KEY: DUMMY_API_KEY, GOOGLE_GEMINI_BASE_URL: url, TMPDIR: createTemporaryDirectory(home) };
  },

  opencode({ home, url }) {
    const model = { limit: { context: 200_000, output: 8000 }, cost: { input: 3, output: 15 } };
    const scripted = {
      npm: "@ai-sdk/anthropic",
      options: { baseURL: `${url}/v1`, apiKey: DUMMY_API_KEY },
      models: { model },
    };
    const config = {
      autoupdate: false,
      share: "disabled",
      enabled_providers: ["scripted"],
      model: "scripted/model",
      small_model: "scripted/model",
      provider: { scripted },
    };
    writeConfigFile(join(home, ".config/opencode/opencode.json"), JSON.stringify(config));
    // Loading the built-in catalog of models takes a third of OpenCode's CPU time.
    const catalogPath = join(home, ".config/opencode/models.json");
    writeConfigFile(catalogPath, "{}");
    return {
      OPENCODE_MODELS_PATH: catalogPath,
      // Its highest JIT tier costs more than it saves in a run of a few seconds.
      BUN_JSC_useFTLJIT: "0",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
      OPENCODE_PURE: "1",
      // OpenCode installs its plugin package in the background regardless of the variables above.
      npm_config_offline: "true",
      TMPDIR: createTemporaryDirectory(home),
    };
  },
};

function buildCodexConfig(url: string): string {
  return `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", metrics_exporter = "none" }

[features]
statsig_gates = false
plugins = false
remote_plugin = false
apps = false
api_key_model_discovery = false
daemon_auto_start = false
daemon_updates = false

[model_providers.scripted]
name = "scripted"
base_url = "${url}/v1"
env_key = "CODEX_API_KEY"
wire_api = "responses"
stream_max_retries = 0
request_max_retries = 0
`;
}

function createTemporaryDirectory(home: string): string {
  const directory = join(home, "tmp");
  mkdirSync(directory, { recursive: true });
  return directory;
}

function writeConfigFile(path: string, content: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}
