export const One = () => <b>one</b>;

export default function Two() {
  return <i>two</i>;
}
