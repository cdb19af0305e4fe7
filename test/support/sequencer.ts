import { BaseSequencer, type TestSpecification } from "vitest/node";

const DIRECTORY_ORDER = ["safety", "e2e", "unit"];

/** Runs the unit tests last. They are short, so no core is idle at the end while one long test finishes. */
export class UnitTestsLastSequencer extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const getRank = ({ moduleId }: TestSpecification): number =>
      DIRECTORY_ORDER.findIndex((name) => moduleId.includes(`/test/${name}/`));
    return (await super.sort(files)).toSorted((a, b) => getRank(a) - getRank(b));
  }
}
