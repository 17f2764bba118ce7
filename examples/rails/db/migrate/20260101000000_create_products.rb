# frozen_string_literal: true

# A table, with its index beside it.
class CreateProducts < ActiveRecord::Migration[6.1]
  def change
    create_table :products do |t|
      t.string :name, null: false
      t.text :about
      t.string :brand
      t.decimal :price
      t.boolean :published, null: false, default: true
    end
    add_search_index :products, 'name^3, about, brand value, price value'
  end
end
