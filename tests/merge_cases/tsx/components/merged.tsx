export const One = () => <b>first</b>;

export default function Two() {
  return <i>second</i>;
}
