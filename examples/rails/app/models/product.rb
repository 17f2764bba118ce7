# frozen_string_literal: true

# Something that the shop sells.
class Product < ActiveRecord::Base
  include Inlay::Searchable

  scope :published, -> { where(published: true) }
end
