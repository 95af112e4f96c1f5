import { a } from "./lib";

interface User {
  name: string;
}

describe("a user", () => {
  it("has a name", () => {
    check(10);
  });

  it("has an age", () => {
    check(20);
  });
});
