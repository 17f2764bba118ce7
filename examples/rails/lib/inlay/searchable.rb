# frozen_string_literal: true

module Inlay
  Page = Struct.new(:hits, :total, :facets, :after, :suggestion, keyword_init: true)
  Hit = Struct.new(:record, :score, :marked, keyword_init: true)
  Completion = Struct.new(:field, :value, :rows, keyword_init: true)

  # For a model whose table has `add_search_index`. Each method keeps to the relation that it is called on.
  module Searchable
    extend ActiveSupport::Concern

    class_methods do
      # @param query [String, nil]
      # @param options [Hash] search options
      # @return [ActiveRecord::Relation] the matches, best first. It may select `search_score`
      def search(query, **options)
        Search.new(all).relation(query, options)
      end

      # @param query [String, nil]
      # @param options [Hash] those of `inlay_search`
      # @return [Page]
      def search_page(query, **options)
        Search.new(all).page(query, options)
      end

      # @param prefix [String, nil]
      # @param options [Hash] those of `inlay_complete`
      # @return [Array<Completion>]
      def complete(prefix, **options)
        Search.new(all).completions(prefix, options)
      end
    end
  end

  # Calls a table's index on behalf of a relation.
  class Search
    delegate :connection, :primary_key, to: :@rows, private: true

    # @param rows [ActiveRecord::Relation]
    def initialize(rows)
      @rows = rows
      @index = connection.quote_table_name(Inlay.index_of(rows.table_name))
      @key = connection.quote_column_name(primary_key)
    end

    # @return [ActiveRecord::Relation]
    def relation(query, options)
      raise ArgumentError, 'search has no option sort; use reorder, or search_page' if options.key?(:sort)

      matches = Inlay.call(connection, @index, text(query), options.merge(sort: nil).to_json)
      # Its other columns would make those of the table ambiguous.
      hits = "(SELECT #{@key} AS search_key, _score AS search_score FROM #{matches}) AS hits"
      @rows.joins("JOIN #{hits} ON search_key = #{@rows.quoted_table_name}.#{@key}")
           .reorder(Arel.sql('search_score DESC, search_key'))
    end

    # @return [Page]
    def page(query, options)
      call = "inlay_search(#{arguments(query, options.merge(columns: []))})"
      answer = JSON.parse(connection.select_value("SELECT CAST(#{call} AS text)"))
      Page.new(hits: hits(answer['hits']), total: answer['count'], after: answer['next'],
               facets: answer['facets'].with_indifferent_access, suggestion: answer['suggestion'])
    end

    # @return [Array<Completion>]
    def completions(prefix, options)
      options = options.merge(query: text(options[:query])) if options[:query]
      found = connection.select_rows("SELECT field, value, count FROM inlay_complete(#{arguments(prefix, options)})")
      found.map { |field, value, rows| Completion.new(field: field, value: value, rows: rows) }
    end

    private

    def hits(found)
      records = records_of(found.pluck(primary_key))
      found.filter_map do |hit|
        # It may have been deleted since the search.
        record = records[hit[primary_key]]
        Hit.new(record: record, score: hit['_score'], marked: hit['_marked'].to_h.with_indifferent_access) if record
      end
    end

    # The relation's own `select` may lack the key.
    def records_of(keys)
      rows = @rows.unscope(:limit, :offset).where(primary_key => keys)
      (rows.select_values.any? ? rows.select(primary_key) : rows).index_by(&:id)
    end

    def arguments(typed, options)
      given = everything? ? connection.quote(options.to_json) : within_relation(options.as_json)
      "#{connection.quote(@index)}, #{connection.quote(text(typed))}, #{given}"
    end

    # The statement itself lists the relation's keys. Inside `$and` they bind every facet too.
    # They go in as text, since jsonb refuses a value with a NUL.
    def within_relation(options)
      filter = options['filter'].to_h
      filter = filter.except('$and').merge('$and' => [filter.slice('$and'), { '$keys' => [] }])
      before, _, after = options.except('filter').merge('filter' => filter).to_json.rpartition('[]')
      "#{connection.quote(before)} || #{keys_as_json} || #{connection.quote(after)}"
    end

    def keys_as_json
      list = connection.adapter_name == 'SQLite' ? 'json_group_array' : 'json_agg'
      "(SELECT coalesce(CAST(#{list}(#{@key}) AS text), '[]') FROM #{keys})"
    end

    # A cursor belongs to its options, so these come in a fixed order.
    def keys
      "(#{table.where(primary_key => ids).order(primary_key).select(primary_key).to_sql}) AS visible"
    end

    def ids
      (@rows.limit_value || @rows.offset_value ? @rows : @rows.unscope(:order)).reselect(primary_key)
    end

    def everything?
      ids.to_sql == table.select(primary_key).to_sql
    end

    def table
      @rows.base_class.unscoped
    end

    # A request can hold a NUL or broken UTF-8, and PostgreSQL's text cannot.
    def text(typed)
      typed.to_s.scrub(' ').tr("\0", ' ')
    end
  end
end
