export const Title = memo(({ text }: Props) => <h1>{text}</h1>);

export default function () {
  return <Title text="hello" />;
}
