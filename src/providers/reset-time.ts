import { DAY, HOUR, MINUTE, SECOND } from "../core/units.ts";

export interface ResetTime {
  /** In epoch milliseconds. */
  resetAt: number;
  /** Set if the message gives no time zone or no time of day. `resetAt` then assumes the local zone, or midnight. */
  isResetApproximate?: true;
}

/** Parses the time at which a limit resets from its error message. */
export function parseResetTime(message: string, now: number): ResetTime | null {
  const epochSeconds = /(?:\||resets?_?at\W{1,4})(\d{10})(?:\d{3})?\b/i.exec(message)?.[1];
  if (epochSeconds) return { resetAt: Number(epochSeconds) * SECOND };
  const delaySeconds = /resets?_in_seconds\W{1,4}(\d{1,9})/.exec(message)?.[1];
  if (delaySeconds) return { resetAt: now + Number(delaySeconds) * SECOND };

  for (const keyword of message.matchAll(/\b(?:reset|renew|refresh|again|retry|until|available|regain|wait)/gi)) {
    const phrase = message.slice(keyword.index, keyword.index + 100);
    const resetTime = parseDelay(phrase, now) ?? parseCalendarTime(phrase, now);
    if (resetTime) return resetTime;
  }
  return null;
}

/** Finds a reset time in a message in any language, as a numeric date and time that is in the future. */
export function findFutureTimestamp(message: string, now: number): ResetTime | null {
  const phrase = /\d{4}-\d\d-\d\d[T ]\d\d:\d\d.{0,30}/.exec(message)?.[0];
  const resetTime = phrase ? parseCalendarTime(phrase, now) : null;
  return resetTime && resetTime.resetAt > now ? resetTime : null;
}

const MS_BY_UNIT: Record<string, number> = { w: 7 * DAY, d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
const DURATION_TERM =
  /(\d{1,9}(?:\.\d+)?|\ban?) ?(ms|weeks?|days?|h(?:ou)?rs?|min(?:ute)?s?|sec(?:ond)?s?|[dhms])(?![a-z])/gi;
const DELAY = new RegExp(
  `(?:\\b(?:in|after|wait)|delay)\\W{1,4}(?:about )?((?:${DURATION_TERM.source}(?:,? (?:and )?)?)+)`,
  "i",
);

function parseDelay(phrase: string, now: number): ResetTime | null {
  const terms = DELAY.exec(phrase)?.[1]?.toLowerCase().matchAll(DURATION_TERM);
  if (!terms) return null;
  const durations = terms.map(
    ([, count = "", unit = ""]) =>
      (count.startsWith("a") ? 1 : Number(count)) * (MS_BY_UNIT[unit] ?? MS_BY_UNIT[unit[0] ?? ""] ?? 0),
  );
  return { resetAt: Math.round(durations.reduce((sum, duration) => sum + duration, now)) };
}

/** A limit can outlast its stated time, so a time of day within the last hour does not mean tomorrow. */
const PAST_TOLERANCE_MS = HOUR;

function parseCalendarTime(phrase: string, now: number): ResetTime | null {
  const isoTimestamp = /\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[+-]\d\d:\d\d)/.exec(phrase)?.[0];
  if (isoTimestamp) return Date.parse(isoTimestamp) ? { resetAt: Date.parse(isoTimestamp) } : null;

  const timeOfDay = parseTimeOfDay(phrase);
  const date = parseDate(phrase);
  const weekday = WEEKDAYS.findIndex((pattern) => pattern.test(phrase)) + 1;
  const isTomorrow = /tomorrow/i.test(phrase);
  if (!timeOfDay && !date && !weekday && !isTomorrow) return null;

  const statedZone = parseTimeZone(phrase);
  const timeZone = statedZone ?? Temporal.Now.timeZoneId();
  const toTimestamp = (day: Temporal.PlainDate): number =>
    day.toZonedDateTime({ timeZone, plainTime: timeOfDay ?? { hour: 0 } }).epochMilliseconds;

  function findTimestamp(): number | undefined {
    const today = Temporal.Instant.fromEpochMilliseconds(Math.floor(now)).toZonedDateTimeISO(timeZone).toPlainDate();
    if (date?.year) return toTimestamp(today.with(date));
    if (date) {
      const candidates = [-1, 0, 1].map((years) => toTimestamp(today.add({ years }).with(date)));
      return candidates.find((timestamp) => timestamp > now - 30 * DAY);
    }
    if (isTomorrow) return toTimestamp(today.add({ days: 1 }));
    return Array.from({ length: 9 }, (_, index) => today.add({ days: index - 1 }))
      .filter((day) => !weekday || day.dayOfWeek === weekday)
      .map(toTimestamp)
      .find((timestamp) => timestamp > now - PAST_TOLERANCE_MS);
  }

  try {
    const resetAt = findTimestamp();
    if (resetAt === undefined) return null;
    return statedZone && timeOfDay ? { resetAt } : { resetAt, isResetApproximate: true };
  } catch (error) {
    // The zone or the date does not exist.
    if (error instanceof RangeError) return null;
    throw error;
  }
}

function parseTimeOfDay(phrase: string): { hour: number; minute: number } | null {
  if (/\b(midnight|noon)\b/i.test(phrase)) return { hour: /noon/i.test(phrase) ? 12 : 0, minute: 0 };
  const [, hour, minute = 0, meridiem] =
    /\b(\d\d?)(?::(\d\d))?(?::\d\d)?\s?([ap])\.?m\b/i.exec(phrase) ?? /(?:\b|T)(\d\d?):(\d\d)\b/.exec(phrase) ?? [];
  if (hour === undefined) return null;
  const hour24 = meridiem ? (Number(hour) % 12) + (meridiem.toLowerCase() === "p" ? 12 : 0) : Number(hour);
  return { hour: hour24, minute: Number(minute) };
}

const WEEKDAYS = ["mon", "tue(s)?", "wed(nes)?", "thu(rs)?", "fri", "sat(ur)?", "sun"].map(
  (name) => new RegExp(`\\b${name}(day)?\\b`, "i"),
);

/** Codex localizes dates. These prefixes cover English, Spanish, Portuguese and German. */
const MONTHS = "jan|ene feb|fev mar|mär apr|abr may|mai jun jul aug|ago sep|set oct|out|okt nov dec|dic|dez".split(" ");
const MONTH_NAME = `(?<month>${MONTHS.join("|")})[a-z]{0,7}\\.?`;
const DAY_NUMBER = "(?<day>\\d\\d?)(?:st|nd|rd|th)?";
const YEAR_NUMBER = "(?:,? (?:de )?(?<year>\\d{4}))?";
const DATE_FORMATS = [
  /(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d)/,
  new RegExp(`\\b${MONTH_NAME} ${DAY_NUMBER}\\b(?!:)${YEAR_NUMBER}`),
  new RegExp(`\\b${DAY_NUMBER}\\.? (?:de )?${MONTH_NAME}${YEAR_NUMBER}`),
];

function parseDate(phrase: string): { year?: number; month: number; day: number } | null {
  const { year, month, day } =
    DATE_FORMATS.map((format) => format.exec(phrase.toLowerCase())).find(Boolean)?.groups ?? {};
  if (!month) return null;
  return {
    ...(year && { year: Number(year) }),
    month: Number(month) || MONTHS.findIndex((prefixes) => prefixes.split("|").includes(month)) + 1,
    day: Number(day),
  };
}

const US_ZONE_CITIES: Record<string, string> = { P: "Los_Angeles", M: "Denver", C: "Chicago", E: "New_York" };

function parseTimeZone(phrase: string): string | null {
  const zoneName = /(?<=[( ])[A-Z][A-Za-z]+(?:\/[A-Z][\w+-]+){1,2}/.exec(phrase)?.[0];
  if (zoneName) return zoneName;
  const offset = /\b(?:UTC|GMT)(?:([+-])(\d\d?)(?::?(\d\d))?)?/.exec(phrase);
  if (offset) return `${offset[1] ?? "+"}${(offset[2] ?? "").padStart(2, "0")}:${offset[3] ?? "00"}`;
  const city = US_ZONE_CITIES[/\b([PMCE])(?:[SD]?T\b|acific|astern)/.exec(phrase)?.[1] ?? ""];
  return city ? `America/${city}` : null;
}
