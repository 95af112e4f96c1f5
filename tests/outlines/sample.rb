require "json"

module Shapes
  LIMIT = 10

  # A box.
  class Box < Shape
    attr_reader :size
    TEXT = <<~END
      hello
    END

    def self.build(size)
      new(size).valid?
    end

    class << self
      def default; end
    end

    private

    def area=(value)
      scale value
    end
  end
end

RSpec.describe Shapes::Box do
  let(:box) { build }
  it "has a size" do
    check box
  end
end
