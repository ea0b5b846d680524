<!-- Groups, sorts and sums the orders. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:key name="by-region" match="order" use="@region"/>
  <xsl:template match="/orders">
    <report>
      <xsl:for-each select="order[generate-id() = generate-id(key('by-region', @region)[1])]">
        <region name="{@region}">
          <xsl:apply-templates select="key('by-region', @region)">
            <xsl:sort select="customer"/>
          </xsl:apply-templates>
        </region>
      </xsl:for-each>
    </report>
  </xsl:template>
  <xsl:template match="order">
    <line customer="{substring-after(customer, '&amp; ')}">
      <xsl:value-of select="sum(item[@count > 1]/@price)"/>
    </line>
  </xsl:template>
</xsl:stylesheet>
