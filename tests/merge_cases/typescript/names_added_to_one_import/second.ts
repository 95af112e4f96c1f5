import { a, c } from "./lib";

interface User {
  name: string;
}

describe("user", () => {
  it("has a name", () => {
    check(1);
  });

  it("has an age", () => {
    check(2);
  });
});
