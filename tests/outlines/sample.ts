import { a } from "./a";
export * from "./b";

export interface User { name: string; greet(to: string): void }
export type Id = string | number;
export enum Color { Red, Green = 2 }
export function parse(text: string): User;
export function parse(text: string, strict: boolean): User;
export function parse(text: string, strict?: boolean): User { return a(text); }

@Component({})
export class Panel {
  @Input() title: string;
  constructor(private user: User) {}
  @Bound()
  open(): void {}
}

namespace Tools { export const one = (): number => 1; }

describe("panel", () => {
  beforeEach(() => reset());
  it("opens", () => { new Panel(user).open(); });
  it.each([1])("counts", (n) => {});
});
