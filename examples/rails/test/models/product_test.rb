# frozen_string_literal: true

require 'test_helper'

class ProductTest < ActiveSupport::TestCase
  def ids(page) = page.hits.map { |hit| hit.record.id }
  def counts(facet) = facet.to_h { |entry| entry.values_at(:value, :count) }

  test 'a search is a relation, best first' do
    found = Product.published.order(:price).search('shoes rough')
    assert_equal [[1, 2, 3], 3], [found.ids, found.count]
    assert_equal ['Road shoe'], found.where('price > 50').offset(1).limit(1).map(&:name)
    assert_predicate found.select(:id, :search_score).first.search_score, :positive?
    assert_equal [1], Product.search('trial', fuzzy: true).ids
    assert_empty Product.search(nil)
  end

  test 'a search sees what its transaction has written' do
    products(:road).update!(name: 'Sandal')
    assert_equal [2], Product.search('sandals').ids
  end

  test 'a page has records, marked text and a cursor' do
    first = Product.published.search_page('shoe rough', sort: 'price', limit: 2, snippet: [:about])
    assert_equal products(:socks, :trail), first.hits.map(&:record)
    assert_equal 'For &lt;<mark>rough</mark>&gt; paths', first.hits.last.marked[:about]
    second = Product.published.search_page('shoe rough', sort: 'price', after: first.after)
    assert_equal [[2], 3, nil], [ids(second), second.total, second.after]
  end

  test 'the relation binds every facet, while a ticked box leaves its own facet whole' do
    filter = { brand: %w[Vélo Nova], '$and': [{ price: { '$gt': BigDecimal('20') } }] }
    page = Product.published.search_page('shoe', filter: filter, facets: %i[brand price])
    assert_equal [1, [2]], [page.total, ids(page)]
    assert_equal({ 'Nordlys' => 1, 'Vélo' => 1 }, counts(page.facets[:brand]))
    assert_equal({ 120 => 1 }, counts(page.facets[:price]))
  end

  test 'the relation binds suggestions' do
    assert_equal 'prototype', Product.search_page('prototipe').suggestion
    assert_nil Product.published.search_page('prototipe').suggestion
    assert_equal 'trail', Product.published.search_page('trial').suggestion
  end

  test 'the relation binds completions' do
    assert_equal %w[Nordlys Nova], Product.complete('no').map(&:value)
    assert_equal [['brand', 'Nordlys', 2]], Product.published.complete('no').map(&:to_a)
    assert_equal %w[shoe], Product.published.complete('s', field: :about).map(&:value)
  end

  test 'any relation binds' do
    dearer = Product.joins('JOIN products AS other ON other.price > products.price').distinct.order(:name)
    { Product.none => [], Product.order(:price).limit(2) => [1, 3], dearer => [1, 2, 3],
      Product.where(id: 4).or(Product.where('price < 20')).select(:id, :name) => [3, 4],
      Product.where(id: 2).select(:name) => [2],
      Product.from('(SELECT * FROM products WHERE id = 2) AS products') => [2] }.each do |rows, expected|
      page = rows.search_page('*')
      assert_equal [expected, expected.size], [ids(page), page.total]
      assert_equal expected.size, rows.complete('', field: :brand).sum(&:rows)
    end
  end

  test 'a default scope binds' do
    listed = Class.new(Product) { default_scope { published } }
    assert_equal [3, 4], [listed.search_page('shoe').total, listed.unscoped.search_page('shoe').total]
  end

  test 'typed text stays text' do
    ["'); DROP TABLE products; --", '"}, "filter": null', '$1 ? :x %s \\', "x\0y", "\xFF"].each do |typed|
      query = "socks #{typed}"
      assert_equal [3], Product.search(query, syntax: 'plain').where('price > ?', 1).ids
      assert_equal [3], ids(Product.published.search_page(query, syntax: 'plain'))
      assert_equal %w[Nordlys], Product.published.complete('n', query: query, syntax: 'plain').map(&:value)
    end
    assert_equal 0, Product.published.search_page('*', filter: { brand: "' OR ''='" }).total
    assert_equal [2], ids(Product.published.search_page('*', filter: { brand: ['Vélo', "x\0[]"] }))
  end

  test 'mistakes are refused' do
    assert_match(/use reorder/, assert_raises(ArgumentError) { Product.search('shoe', sort: 'price') }.message)
    error = assert_raises(ArgumentError) do
      ActiveRecord::Migration[6.1].new.add_search_index(:products, 'brand value', defaults: { filter: { brand: 'a' } })
    end
    assert_match(/use a scope/, error.message)
  end
end
