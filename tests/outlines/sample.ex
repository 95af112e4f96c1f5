defmodule Shop.Till do
  @moduledoc "Counts."
  use GenServer
  alias Shop.{Coin, Note}

  @coins [:penny, :pound]

  @doc "Adds up."
  @spec total(list) :: integer
  def total([]), do: 0

  def total([coin | rest]) when is_atom(coin) do
    Coin.value(coin) + total(rest)
  end

  defp empty, do: []

  describe "total" do
    test "is zero" do
      assert total(empty()) == 0
    end
  end
end
