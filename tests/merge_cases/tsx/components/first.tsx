export const One = () => <b>first</b>;

export default function Two() {
  return <i>two</i>;
}
